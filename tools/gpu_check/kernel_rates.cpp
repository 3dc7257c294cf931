// Times each of the GPU's kernels alone, at the sizes of Qwen3-8B in bfloat16, and prints their rates as JSON.

#include <chrono>
#include <iostream>

#include <nlohmann/json.hpp>

#include "ops/kernels/adapter_kernels.h"
#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/device.h"
#include "ops/kernels/gpu/kernels.h"
#include "ops/kernels/group_kernels.h"
#include "ops/kernels/sim/device.h"

namespace burnish {
namespace {

class Rates {
 public:
  explicit Rates(bool on_gpu)
      : device_(on_gpu ? at::Device(at::kCUDA, 0) : sim::device()),
        kernels_(gpu::kernels_for(on_gpu ? gpu::cuda_backend() : gpu::host_backend())),
        divisor_(on_gpu ? 1 : 32) {}

  nlohmann::ordered_json measure() && {
    streaming();
    products();
    adapters();
    experts();
    recurrent();
    attention();
    decoding();
    return std::move(report_);
  }

 private:
  void streaming() {
    const Tensor x_TD = random({tokens_, width_});
    const Tensor grad_TD = random({tokens_, width_});
    const Tensor gain_D = random({width_});
    moves("copy", 2, x_TD, [&] { grad_TD.copy_(x_TD); });
    moves("norm", 2, x_TD, [&] { std::ignore = kernels_->normalize(x_TD, gain_D, {}, {1e-6}); });
    moves("norm backward", 3, x_TD,
          [&] { std::ignore = kernels_->normalize_backward(grad_TD, x_TD, gain_D, {1e-6}, {}); });
    const Tensor x_THK = x_TD.view({tokens_, -1, head_width});
    const Tensor grad_THK = grad_TD.view_as(x_THK);
    const Tensor gain_K = random({head_width});
    moves("head norm", 2, x_TD, [&] { std::ignore = kernels_->normalize(x_THK, gain_K, {}, {1e-6}); });
    moves("head norm backward", 3, x_TD,
          [&] { std::ignore = kernels_->normalize_backward(grad_THK, x_THK, gain_K, {1e-6}, {}); });
    const Tensor angles_TJ = random({tokens_, head_width / 2}, at::kFloat);
    moves("RoPE", 2, x_TD, [&] { std::ignore = kernels_->rotate(x_THK, angles_TJ, angles_TJ); });
    moves("SwiGLU", 3, x_TD, [&] { std::ignore = kernels_->glu(x_TD, grad_TD, Activation::silu); });
    const Tensor up_TD = random({tokens_, width_});
    moves("SwiGLU backward", 5, x_TD,
          [&] { std::ignore = kernels_->glu_backward(grad_TD, x_TD, up_TD, Activation::silu); });
    const Tensor keys_T = at::arange(tokens_).to(device_);
    moves("dropout", 2, x_TD, [&] { std::ignore = kernels_->drop(x_TD, keys_T, {.rate = 0.1}); });

    const Tensor logits_NV = random({864 / divisor_, 151'936 / divisor_});
    const Tensor targets_N = keys_T.narrow(0, 0, logits_NV.size(0));
    const Tensor grad_N = random({logits_NV.size(0)}, at::kFloat);
    moves("log-probs with gradient", 2, logits_NV, [&] { kernels_->score(logits_NV, targets_N, grad_N); });

    const std::vector<Tensor> state = random({4, tokens_ * width_ / 2}, at::kFloat).abs().unbind();
    moves("AdamW", 7, state[0], [&] { kernels_->adamw(state[0], state[1], state[2], state[3], {.number = 1}); });
  }

  void products() {
    const int64_t hidden = 3 * width_;
    const Tensor x_TD = random({tokens_, width_});
    const Tensor y_TF = random({tokens_, hidden});
    const Tensor weight_FD = random({hidden, width_});
    const Tensor low_TR = random({tokens_, 16});
    const Tensor up_FR = random({hidden, 16});
    const double operations = 2.0 * static_cast<double>(y_TF.numel() * width_);
    const auto product = [&](const Tensor& out, std::vector<Product> terms) {
      return [this, out, terms = std::move(terms)] { kernels_->multiply(out, terms, Into::overwrite); };
    };
    computes("product", operations, product(y_TF, {{x_TD, weight_FD.t()}}));
    computes("product with an adapter", operations, product(y_TF, {{x_TD, weight_FD.t()}, {low_TR, up_FR.t()}}));
    moves("adapter's gradient", 1, y_TF, product(random({16, hidden}, at::kFloat), {{low_TR.t(), y_TF}}));
    moves("adapter's hidden state", 1, y_TF, product(low_TR, {{y_TF, up_FR}}));

    const Quantized packed{at::randint(256, {weight_FD.numel() / 2}, at::kByte).to(device_),
                           random({16}, at::kFloat),
                           random({weight_FD.numel() / 64}, at::kFloat),
                           64,
                           hidden,
                           width_};
    computes("product on NF4", operations, product(y_TF, {{x_TD, Matrix(packed, true)}}));
  }

  /// Three of rank 16 on one input. The rates above for an adapter's products are those of cuBLAS.
  void adapters() {
    const AdapterKernels* const fused = kernels_->for_adapters(at::kBFloat16);
    if (fused == nullptr) return;
    const Tensor x_TD = random({tokens_, width_});
    const Tensor keys_T = at::arange(tokens_).to(device_);
    for (const double rate : {0.0, 0.05}) {
      std::vector<LowRank> all;
      std::vector<Multiplication> sums;
      std::vector<Tensor> grads_TD;
      for (int i = 0; i < 3; ++i) {
        all.push_back({random({16, width_}),
                       random({width_, 16}),
                       2,
                       {rate},
                       random({16, width_}, at::kFloat),
                       random({width_, 16}, at::kFloat)});
        sums.push_back({grads_TD.emplace_back(random({tokens_, width_}))});
      }
      std::vector<Tensor> lows_TR;
      moves(rate > 0 ? "three adapters with dropout" : "three adapters", 4, x_TD,
            [&] { lows_TR = fused->forward(x_TD, keys_T, all, sums); });
      moves(rate > 0 ? "three adapters with dropout, backward" : "three adapters, backward", 5, x_TD,
            [&] { std::ignore = fused->backward(x_TD, keys_T, all, lows_TR, grads_TD, true); });
    }
  }

  void experts() {
    const GroupKernels* const groups = kernels_->for_groups(at::kBFloat16);
    if (groups == nullptr) return;
    const int64_t count = 128 / divisor_;
    const Tensor stack_EOI = random({count, 1536, width_ / 2});
    const Quantized packed{.codes = at::randint(256, {stack_EOI.numel() / 2}, at::kByte).to(device_),
                           .levels = random({16}, at::kFloat),
                           .scales = random({stack_EOI.numel() / 64}, at::kFloat),
                           .rows = count * 1536,
                           .columns = width_ / 2,
                           .members = 2 * count};
    moves("widening a stack", 1, stack_EOI, [&] { groups->widen(stack_EOI, {&packed, 1}, {}); });
    const Tensor x_MI = random({8 * tokens_, width_ / 2});
    const Tensor ends_E = (at::arange(1, count + 1, at::kInt) * (8 * tokens_ / count)).to(device_);
    Tensor wide_MO;
    computes("grouped product", 2.0 * 1536 * static_cast<double>(x_MI.numel()),
             [&] { wide_MO = groups->multiply(x_MI, stack_EOI.mT(), ends_E); });
    const Tensor hidden_MF = random({8 * tokens_, 768}), shares_M = random({8 * tokens_});
    moves("experts' gates", 3, hidden_MF, [&] { groups->glu(hidden_MF, wide_MO, shares_M, {}); });
  }

  void recurrent() {
    const Recurrence row({{{0, tokens_, 0}}}, {}, {}, device_);
    const Convolution inputs{
        random({tokens_, width_}), row.history().narrow(0, 0, tokens_), random({4, width_}, at::kFloat), {}, true};
    moves("convolution", 2, inputs.x_LC, [&] { std::ignore = kernels_->convolve(inputs); });
    moves("convolution backward", 3, inputs.x_LC,
          [&] { std::ignore = kernels_->convolve_backward(inputs.x_LC, inputs); });

    const int64_t sequences = 64 / divisor_;
    std::vector<SegmentNode> tokens;
    std::vector<int64_t> rows;
    tokens.reserve(sequences);
    rows.reserve(sequences);
    for (int64_t i = 0; i < sequences; ++i) tokens.push_back({{rows.emplace_back(i), 1, 9}});
    const Recurrence step(tokens, rows, rows, device_);
    const Tensor rates_SH = random({sequences, 32}, at::kFloat).sigmoid();
    const DeltaRule rule{{16, head_width, 32, head_width},
                         random({sequences, 64 * head_width}),
                         -rates_SH,
                         rates_SH,
                         &step,
                         random({sequences, 32, head_width, head_width}, at::kFloat)};
    moves("delta rule in decoding", 2, rule.states_LHKU, [&] { std::ignore = kernels_->delta_rule(rule); });
  }

  void attention() {
    const int64_t length = 2048 / divisor_;
    std::vector<AttentionSpan> spans;
    for (int64_t row = 0; row < tokens_; row += length) spans.push_back({{row, length, 0}, {{row, length, 0}}});
    const SpanIndex index(spans, device_);
    const AttentionInputs inputs = attention_over(spans, index, tokens_, tokens_);
    const double operations = 2.0 * static_cast<double>(inputs.q_THK.numel() * length);
    Attended attended;
    computes("attention", operations, [&] { attended = kernels_->attend(inputs); });
    computes("attention backward", 2.5 * operations,
             [&] { std::ignore = kernels_->attend_backward(inputs.q_THK, inputs, attended); });
  }

  /// Pages of 64 tokens, with those of the 64 sequences in turn.
  void decoding() {
    constexpr int64_t page = 64;
    const int64_t sequences = 64 / divisor_;
    const int64_t context = 1024;
    std::vector<AttentionSpan> spans;
    for (int64_t i = 0; i < sequences; ++i) {
      AttentionSpan& span = spans.emplace_back(AttentionSpan{{i, 1, context - 1}});
      for (int64_t at = 0; at < context; at += page) span.keys.push_back({at * sequences + i * page, page, at});
    }
    const SpanIndex index(spans, device_);
    const AttentionInputs inputs = attention_over(spans, index, sequences, sequences * context);
    moves("decoding attention", 2, inputs.k_LGK, [&] { std::ignore = kernels_->attend(inputs); });
    AttentionInputs latent = inputs;
    latent.q_THK = random({sequences, 16, 576});
    latent.k_LGK = latent.v_LGK = random({sequences * context, 1, 576});
    moves("decoding latent attention", 1, latent.k_LGK, [&] { std::ignore = kernels_->attend(latent); });
  }

  [[nodiscard]] AttentionInputs attention_over(std::span<const AttentionSpan> spans, const SpanIndex& index,
                                               int64_t queries, int64_t keys) const {
    const int64_t heads = std::max<int64_t>(width_ / head_width, 4);
    return {.q_THK = random({queries, heads, head_width}),
            .k_LGK = random({keys, heads / 4, head_width}),
            .v_LGK = random({keys, heads / 4, head_width}),
            .spans = spans,
            .settings = {.scale = 0.088},
            .index = &index};
  }

  [[nodiscard]] Tensor random(at::IntArrayRef shape, DType dtype = at::kBFloat16) const {
    return device_.is_cuda() ? at::randn(shape, at::device(device_).dtype(dtype)) : at::randn(shape).to(device_, dtype);
  }

  /// `passes` is how many tensors like `x` the work must read or write.
  void moves(const char* name, int passes, const Tensor& x, const std::function<void()>& work) {
    report_["GB/s"][name] = std::round(passes * static_cast<double>(x.nbytes()) / seconds_of(work) / 1e9);
  }

  void computes(const char* name, double operations, const std::function<void()>& work) {
    report_["TFLOP/s"][name] = std::round(operations / seconds_of(work) / 1e12);
  }

  [[nodiscard]] double seconds_of(const std::function<void()>& work) const {
    const int repeats = device_.is_cuda() ? 20 : 1;
    const auto repeated = [&] {
      for (int i = 0; i < repeats; ++i) work();
      if (device_.is_cuda()) gpu::synchronize();
      return std::chrono::steady_clock::now();
    };
    const auto warm = repeated();
    return std::chrono::duration<double>(repeated() - warm).count() / repeats;
  }

  static constexpr int64_t head_width = 128;

  at::Device device_;
  std::shared_ptr<const Kernels> kernels_;
  /// A rehearsal is smaller by this in most dimensions.
  int64_t divisor_;
  int64_t tokens_ = 16'384 / divisor_;
  int64_t width_ = 4096 / divisor_;
  nlohmann::ordered_json report_;
};

}  // namespace
}  // namespace burnish

int main(int count, char** words) try {
  std::cout << burnish::Rates(count < 2 || std::string_view(words[1]) == "cuda").measure() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
