// The adapters of layers that read one input, by a GPU's kernels for them and by ordinary products.

#include "ops/autograd.h"
#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/device.h"
#include "ops/kernels/gpu/kernels.h"
#include "ops/kernels/sim/device.h"
#include "ops/linear.h"
#include "support/devices.h"
#include "support/tensors.h"

namespace burnish {
namespace {

class SiblingAdapters : public ::testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] Tensor random(at::IntArrayRef shape) const { return (at::randn(shape) / 4).to(device, dtype); }

  [[nodiscard]] Weight trained(at::IntArrayRef shape) const {
    Weight weight({.name = "weight", .shape = shape.vec(), .trained = true});
    weight.bind(random(shape), at::zeros(shape).to(device));
    return weight;
  }

  /// The outputs, and then all gradients. One layer has no adapter, and one has a rank that the kernels do not take.
  [[nodiscard]] std::vector<Tensor> results_of(const Kernels& kernels, int64_t tokens, double rate) const {
    constexpr int64_t inputs = 88;
    at::manual_seed(0);
    std::vector<Linear> linears;
    for (const int64_t rank : {32, 0, 3, 8}) {
      const int64_t outputs = rank == 8 ? 200 : 24;
      Linear& linear =
          linears.emplace_back(Linear{trained({outputs, inputs}), rank == 8 ? trained({outputs}) : Weight()});
      if (rank > 0)
        linear.adapter = {trained({rank, inputs}), trained({outputs, rank}), 0.7,
                          Dropout::at(std::to_string(rank), rate)};
    }
    LayoutBuilder builder;
    builder.add({.tokens = std::vector<TokenId>(tokens, 1), .dropout_key = RandomKey(1)});
    const Pass pass{.kernels = kernels, .layout = builder.build(device), .dtype = dtype};
    const Tensor x_TI = random({tokens, inputs}).requires_grad_();
    std::vector<Tensor> results = project_each(pass, linears, x_TI);
    std::vector<Tensor> grads(results.size());
    for (size_t i = 0; i < grads.size(); ++i) grads[i] = random(results[i].sizes());
    backpropagate(results, grads);
    results.push_back(x_TI.grad());
    for (const Linear& linear : linears) {
      results.push_back(linear.weight.gradient());
      if (linear.adapter)
        results.insert(results.end(), {linear.adapter->down.gradient(), linear.adapter->up.gradient()});
    }
    return results;
  }

  at::Device device = GetParam() == "sim" ? sim::device() : at::Device(at::kCUDA, 0);
  DType dtype = device.is_cuda() ? at::kHalf : at::kFloat;
};

INSTANTIATE_TEST_SUITE_P(Adapters, SiblingAdapters, ::testing::ValuesIn(testing::accelerators()),
                         [](const auto& test) { return test.param; });

TEST_P(SiblingAdapters, HaveTheValuesAndGradientsOfSeparateProducts) {
  const auto fast = gpu::kernels_for(device.is_cuda() ? gpu::cuda_backend() : gpu::host_backend());
  for (const auto& [tokens, rate] : {std::pair<int64_t, double>{1, 0}, {613, 0}, {131, 0.3}}) {
    const std::vector<Tensor> expected = results_of(plain_kernels(), tokens, rate);
    const std::vector<Tensor> actual = results_of(*fast, tokens, rate);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(testing::close(actual[i].cpu(), expected[i].cpu(), dtype == at::kFloat ? 1e-5 : 0x1p-8))
          << tokens << " " << i;
  }
}

TEST_P(SiblingAdapters, AnUpdateBelowTheLastPlaceSurvivesFolding) {
  for (const DType narrow : {at::kBFloat16, at::kHalf}) {
    dtype = narrow;
    at::manual_seed(0);
    const Linear linear{.weight = trained({300, 500}), .adapter = Adapter{trained({4, 500}), trained({300, 4}), 2e-4}};
    const auto exact = [](const Weight& weight) { return weight.value().cpu().to(at::kDouble); };
    const Tensor update = exact(linear.adapter->up).mm(exact(linear.adapter->down)) * 2e-4;
    const Tensor change = folded_matrix(plain_kernels(), linear, dtype).cpu() - exact(linear.weight);
    EXPECT_NEAR(((change * update).sum() / update.square().sum()).item<double>(), 1, 0.05) << dtype;
  }
}

}  // namespace
}  // namespace burnish
