// The simulated device computes as the CPU does, and refuses what CUDA refuses.

#include <functional>
#include <limits>
#include <thread>

#include <gmock/gmock.h>

#include "core/error.h"
#include "ops/autograd.h"
#include "ops/kernels/kernels.h"
#include "ops/kernels/sim/device.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Tensors = std::vector<Tensor>;

class Sim : public ::testing::Test {
 protected:
  void TearDown() override { sim::set_capacity(std::numeric_limits<int64_t>::max()); }

  /// Runs `compute` with the same random numbers on the CPU and on the device, which `here` then names.
  void expect_the_cpus_bits(const std::function<Tensors()>& compute) {
    const auto on = [&](at::Device where) {
      here = where;
      at::manual_seed(0);
      return compute();
    };
    const Tensors expected = on(at::kCPU);
    const Tensors actual = on(device);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(actual[i].device(), device) << "result " << i;
      EXPECT_EQ(actual[i].dtype(), expected[i].dtype()) << "result " << i;
      EXPECT_TRUE(actual[i].cpu().equal(expected[i])) << "result " << i;
    }
  }

  [[nodiscard]] Tensor normal(at::IntArrayRef shape, DType dtype = at::kFloat) const {
    return at::randn(shape).to(here, dtype);
  }
  [[nodiscard]] Tensor below(int64_t limit, at::IntArrayRef shape, DType dtype = at::kLong) const {
    return at::randint(limit, shape, dtype).to(here);
  }

  const at::Device device = sim::device();
  at::Device here = device;
  const Kernels& kernels = plain_kernels();
};

TEST_F(Sim, RunsThePlainKernelsOnRows) {
  for (const DType dtype : {at::kFloat, at::kBFloat16, at::kHalf}) {
    expect_the_cpus_bits([&] {
      const Tensor x = normal({7, 10}, dtype);
      const Tensor grad = normal({7, 10}, dtype);
      const Tensor gain = normal({10}, dtype);
      const Tensor gain_gradient = normal({10});
      const Tensor product = normal({7, 7});
      kernels.multiply(product, {{x, grad.t()}}, Into::add);
      const auto [gate_gradient, up_gradient] = kernels.glu_backward(grad, x, x, Activation::silu);
      const Tensor logits = x.clone();
      const TokenScores scores = kernels.score(logits, below(10, {7}), normal({7}));
      return Tensors{product,
                     kernels.normalize(x, gain, gain, {.centred = true}),
                     kernels.normalize_backward(grad, x, gain, {}, gain_gradient),
                     gain_gradient,
                     kernels.rotate(x.unsqueeze(1), normal({7, 5}), normal({7, 5})),
                     kernels.glu(x, grad, Activation::silu),
                     gate_gradient,
                     up_gradient,
                     kernels.drop(x, below(int64_t{1} << 32, {7}), Dropout::at("here", 0.3)),
                     logits,
                     scores.log_probs_N,
                     scores.entropy_N,
                     scores.top_tokens_N,
                     kernels.sum_of_squares(x)};
    });
  }
}

TEST_F(Sim, RunsAttention) {
  const burnish::Run prefix{0, 5, 0};
  const burnish::Run branch{5, 6, 5};
  const std::vector<AttentionSpan> spans = {{prefix, {prefix}}, {branch, {prefix, branch}}};
  for (const double rate : {0.0, 0.2}) {
    expect_the_cpus_bits([&] {
      const AttentionInputs inputs{normal({11, 4, 6}),
                                   normal({11, 2, 6}),
                                   normal({11, 2, 6}),
                                   spans,
                                   {0.3, {.window = 7}, Dropout::at("attention", rate)},
                                   rate > 0 ? below(int64_t{1} << 32, {11}) : Tensor()};
      const Attended attended = kernels.attend(inputs);
      const auto [q, k, v] = kernels.attend_backward(normal({11, 4, 6}), inputs, attended);
      return Tensors{attended.out_THK, attended.log_sums, q, k, v};
    });
  }
}

TEST_F(Sim, RunsAdamWAndExpandsQuantisedMatrices) {
  expect_the_cpus_bits([&] {
    const Tensor state = normal({3, 13}).abs();
    kernels.adamw(state[0], normal({13}), state[1], state[2], {.learning_rate = 0.1, .weight_decay = 0.2});
    return Tensors{state, Quantized{below(256, {8}, at::kByte), normal({16}), normal({4}), 4, 3, 5}.dense(),
                   Quantized{below(256, {15}, at::kByte), normal({256}), normal({4}), 4, 3, 5}.dense(),
                   Quantized{below(128, {15}, at::kChar), {}, normal({3}), 5, 3, 5}.dense()};
  });
}

TEST_F(Sim, RunsOpsOfEverySignature) {
  expect_the_cpus_bits([&] {
    const Tensor x = normal({4, 6}, at::kDouble);
    Tensor resized = at::empty({0}, x.options());
    at::add_out(resized, x, x);
    const Tensor grown = x.clone().resize_({50}).narrow(0, 0, 24);
    const Tensor indexed = x.clone().index_put_({at::indexing::Slice(), below(6, {2})}, 3.0);
    const auto [sorted, order] = x.sort(1);
    const Tensor none = x.narrow(0, 4, 0);
    return Tensors{resized,
                   grown,
                   indexed,
                   sorted,
                   order,
                   x.view(at::kByte),
                   x.gt(0).nonzero(),
                   x.clamp({}, x[0]),
                   x * x[1][2].item<double>(),
                   at::cat({none, x, x}),
                   none.t().mm(none),
                   at::empty({0}, x.options()).set_(x[1]),
                   at::randn({3}, here),
                   at::tensor({1, 2}, at::device(here)),
                   at::tril_indices(3, 3, 0, at::device(here).dtype(at::kLong)),
                   at::conv1d(x.unsqueeze(0), x.unsqueeze(0))};
  });
}

TEST_F(Sim, ViewsShareTheirBasesMemory) {
  const Tensor base = at::zeros({2, 3}, device);
  const Tensor view = base.view({6}).unfold(0, 2, 2)[1];
  EXPECT_TRUE(view.is_alias_of(base));
  EXPECT_TRUE(view.add_(1).is_same(view));
  EXPECT_TRUE(base.cpu().flatten().equal(at::tensor({0.F, 0.F, 1.F, 1.F, 0.F, 0.F})));
  EXPECT_THROW(base.flatten().narrow(0, 0, 4).add_(base.flatten().narrow(0, 1, 4)), c10::Error);
}

TEST_F(Sim, DifferentiatesOnTheCallingThread) {
  expect_the_cpus_bits([&] {
    const Tensor x = normal({5, 3}).requires_grad_();
    const Tensor weight = normal({3, 3});
    const Tensor weight_gradient = at::zeros_like(weight);
    std::thread::id caller;
    const Tensor y = record(x.detach().mm(weight), {x}, true, [&](const Tensor& grad) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      weight_gradient.addmm_(x.detach().t(), grad);
      return std::vector{grad.mm(weight.t())};
    });
    const Tensor z = (y.tanh() * y + x).slice(0, 1).log_softmax(1);
    const Tensor seed = normal({4, 3});
    // A new thread has autograd's default settings.
    std::jthread([&] {
      caller = std::this_thread::get_id();
      backpropagate({z}, {seed});
    }).join();
    x.square().sum().backward();
    return Tensors{x.grad(), weight_gradient};
  });
}

TEST_F(Sim, RefusesToMixDevices) {
  const Tensor x = normal({3, 3});
  Tensor host = at::ones({3, 3});
  const auto names = [](const char* op, const char* argument) {
    return ThrowsMessage<Error>(AllOf(HasSubstr(op), HasSubstr(argument), HasSubstr("is on cpu")));
  };
  EXPECT_THAT([&] { return x + host; }, names("aten::add", "\"other\""));
  EXPECT_THAT([&] { return host.matmul(x); }, names("aten::mm", "\"self\""));
  EXPECT_THAT([&] { return at::mul_out(host, x, x); }, names("aten::mul", "\"out\""));
  EXPECT_THAT([&] { return at::cat({x, host}); }, names("aten::cat", "\"tensors\""));
  EXPECT_THAT([&] { return x.index_select(0, at::zeros({1}, at::kLong)); }, names("aten::index_select", "\"index\""));
  EXPECT_THAT([&] { return x.clamp({}, host); }, names("aten::clamp", "\"max\""));
  EXPECT_THAT([&] { return at::ones({}).add_(x.sum()); }, names("aten::add_", "\"self\""));
  EXPECT_THAT([&] { return host * x.sum(); }, names("aten::mul", "\"self\""));
}

TEST_F(Sim, CopiesBetweenDevicesAndTakesHostScalars) {
  const Tensor host = at::randn({3, 4});
  const Tensor x = at::empty({4, 3}, at::device(device).dtype(at::kDouble)).t().copy_(host);
  EXPECT_EQ(x.device().str(), "sim:0");
  EXPECT_TRUE(at::empty_like(host).copy_(at::full({}, 2) * x).equal(host * 2));
  const Tensor landing = x.to(at::kCPU, at::kFloat, /*non_blocking=*/true);
  // This copy waits for the one before it.
  EXPECT_TRUE(x.cpu().to(at::kFloat).equal(landing));
  EXPECT_TRUE(landing.equal(host));

  host.to(device).zero_();
  x.cpu().zero_();
  EXPECT_TRUE(host.all().item<bool>() && x.all().item<bool>());
}

TEST_F(Sim, CountsBytesWhileTheyAreHeld) {
  const int64_t before = sim::bytes_in_use();
  sim::reset_peak();
  {
    const Tensor x = at::ones({100}, device);
    EXPECT_EQ(sim::bytes_in_use() - before, 400);
    const Tensor part = at::cat({x, x}).view({2, 100})[1].mul_(x);
    EXPECT_EQ(sim::bytes_in_use() - before, 1200);
    x.resize_({300});
    EXPECT_EQ(sim::bytes_in_use() - before, 2000);
  }
  EXPECT_EQ(sim::bytes_in_use(), before);
  // The old and the new bytes of the resized tensor were held together.
  EXPECT_EQ(sim::peak_bytes() - before, 2400);
  sim::reset_peak();
  EXPECT_EQ(sim::peak_bytes(), before);
}

TEST_F(Sim, RunsOutAtItsCapacityAndRecovers) {
  ASSERT_EQ(sim::bytes_in_use(), 0);
  sim::set_capacity(2000);
  const Tensor x = at::ones({300}, device);
  EXPECT_THAT([&] { return x + x; },
              ThrowsMessage<Error>(AllOf(HasSubstr("1,200 bytes asked for, with 1,200 in use"),
                                         HasSubstr("device_memory at 2,000"), HasSubstr("--offload_optimizer"))));
  EXPECT_THAT([&] { return at::empty({int64_t{1} << 50}, device); }, ThrowsMessage<Error>(HasSubstr("device_memory")));
  EXPECT_THROW(x.resize_({501}), Error);
  EXPECT_EQ(x.sum().item<float>(), 300);
  EXPECT_NO_THROW(at::empty({200}, device));
  EXPECT_THROW(at::empty({201}, device), Error);

  const Tensor y = record(x, {}, true, [](const Tensor& grad) { return std::vector{grad * 2}; });
  EXPECT_THROW(backpropagate({y}, {x}), Error);
}

}  // namespace
}  // namespace burnish
