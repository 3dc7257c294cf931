#include <cmath>

#include "ops/kernels/gpu/support.h"

namespace burnish::gpu {
namespace {

/// The tensors of one launch.
class Chunks {
 public:
  void add(const AdamWShard& shard, double decay = 1) {
    const auto& [weight, gradient, mean, variance, decays] = shard;
    if (gradient.numel() == 0) return;
    pack_ = std::min(pack_, format_for(gradient.numel(), {gradient, weight, mean, variance}).pack);
    entries_.push_back({elements<float>(weight), elements<float>(gradient), elements<float>(mean),
                        elements<float>(variance), gradient.numel(), static_cast<uint32_t>(rows),
                        static_cast<float>(decays ? decay : 1)});
    rows += (gradient.numel() + Chunked::chunk - 1) / Chunked::chunk;
  }

  template <class Kernel>
  void run(const Backend& backend, at::Device device, Kernel kernel) const {
    if (rows == 0) return;
    const Tensor table = table_on<Chunked>(device, entries_);
    kernel.table = {elements<Chunked>(table), static_cast<int>(entries_.size())};
    backend.for_rows(kernel, {Element::f32, pack_}, rows, Chunked::chunk / pack_);
  }

  int64_t rows = 0;

 private:
  std::vector<Chunked> entries_;
  int pack_ = full_pack;
};

}  // namespace

void adamw_each(const Backend& backend, std::span<const AdamWShard> all, const AdamWStep& step) {
  if (all.empty()) return;
  Chunks chunks;
  for (const AdamWShard& shard : all) chunks.add(shard, 1 - step.learning_rate * step.weight_decay);
  const auto corrected = [&](double x, double beta) {
    return static_cast<float>(x / (1 - std::pow(beta, step.number)));
  };
  chunks.run(backend, all[0].weight.device(),
             AdamW{.gradient_scale = static_cast<float>(step.gradient_scale),
                   .mean_rate = static_cast<float>(1 - step.beta1),
                   .variance_rate = static_cast<float>(1 - step.beta2),
                   .step_size = corrected(step.learning_rate, step.beta1),
                   .variance_scale = corrected(1, step.beta2),
                   .epsilon = static_cast<float>(step.epsilon)});
}

Tensor sum_of_squares_of_all(const Backend& backend, std::span<const Tensor> all) {
  Chunks chunks;
  for (const Tensor& x : all) chunks.add({.gradient = x});
  const Tensor sums = floats_beside(all[0], {chunks.rows});
  chunks.run(backend, sums.device(), SumOfSquares{.sums = elements<float>(sums)});
  return sums.sum(at::kDouble);
}

}  // namespace burnish::gpu
