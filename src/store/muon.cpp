#include "store/muon.h"

#include <algorithm>
#include <cmath>

namespace burnish::muon {
namespace {

constexpr double momentum = 0.95;
constexpr int iterations = 5;

/// The lesser and the greater side of each of a weight's matrices.
std::pair<int64_t, int64_t> sides_of(const WeightSpec& spec) {
  const std::vector<int64_t> shape = spec.members.empty() ? spec.shape : spec.member(0).shape;
  return std::minmax(shape.end()[-2], shape.back());
}

/// Newton-Schulz iterations, which take each singular value to about 1. They work in place, on the flat elements.
void orthogonalize(const Tensor& flat, const WeightSpec& spec, DType weights_dtype) {
  Tensor matrix = flat.view({spec.shape.end()[-2], spec.shape.back()});
  if (matrix.size(0) > matrix.size(1)) matrix = matrix.t();
  // PyTorch always takes bf16, which only a GPU needs for speed.
  const DType dtype = flat.is_cuda() && weights_dtype != at::kFloat ? at::kBFloat16 : at::kFloat;
  Tensor x = (matrix / matrix.norm().clamp_min(1e-7)).to(dtype);
  for (int i = 0; i < iterations; ++i) {
    const Tensor gram = x.mm(x.t());
    x = x.addmm(gram.addmm(gram, gram, -4.7750, 2.0315), x, 3.4445);
  }
  matrix.copy_(x);
}

/// The shard's part of the flat elements of a whole matrix.
Tensor part_in(const Tensor& whole, const Shard& shard) {
  return whole.narrow(0, shard.place.first, shard.gradient.numel());
}

/// As many sharded matrices as there are ranks, or fewer. Sums in which only one term is not zero move them exactly.
void orthogonalize_round(std::span<const Shard* const> round, DType dtype) {
  const auto zeros_for = [](const Shard& shard) { return at::zeros(shard.spec.size(), shard.gradient.options()); };
  const auto rank = static_cast<size_t>(round[0]->place.index);
  Tensor own;
  for (size_t i = 0; i < round.size(); ++i) {
    const Tensor whole = zeros_for(*round[i]);
    part_in(whole, *round[i]).copy_(round[i]->gradient);
    round[i]->sum_over_shards(whole);
    if (i == rank) own = whole;
  }
  if (own.defined()) orthogonalize(own, round[rank]->spec, dtype);
  for (size_t i = 0; i < round.size(); ++i) {
    const Tensor whole = i == rank ? own : zeros_for(*round[i]);
    round[i]->sum_over_shards(whole);
    round[i]->gradient.copy_(part_in(whole, *round[i]));
  }
}

}  // namespace

bool applies_to(const WeightSpec& spec) {
  if (spec.role == WeightRole::table || spec.role == WeightRole::adapter_of_embedding) return false;
  return spec.use != WeightUse::other || (spec.shape.size() == 2 && spec.decays);
}

int64_t granule(const WeightSpec& spec) { return spec.shape.size() == 2 ? 1 : spec.size() / spec.shape[0]; }

double operations(const WeightSpec& spec) {
  const auto [less, more] = sides_of(spec);
  const auto products = static_cast<double>(spec.size()) * static_cast<double>(less);
  return iterations * products * (4 + 2 * static_cast<double>(less) / static_cast<double>(more));
}

int64_t scratch_bytes(const WeightSpec& spec) {
  const auto [less, more] = sides_of(spec);
  return (3 * less * more + 2 * less * less) * static_cast<int64_t>(sizeof(float));
}

void apply(std::span<const Shard* const> shards, const Update& update, double weight_decay) {
  std::vector<const Shard*> sharded;
  for (const Shard* shard : shards) {
    const Tensor& gradient = shard->gradient;
    gradient.mul_(update.gradient_scale);
    gradient.lerp_(shard->state[0].lerp_(gradient, 1 - momentum), momentum);
    if (shard->spec.shape.size() == 2 && shard->place.count > 1) {
      sharded.push_back(shard);
      continue;
    }
    const int64_t size = shard->spec.shape.end()[-2] * shard->spec.shape.back();
    for (int64_t first = 0; first < gradient.numel(); first += size)
      orthogonalize(gradient.narrow(0, first, size), shard->spec, update.dtype);
  }
  for (std::span<const Shard* const> rest(sharded); !rest.empty();) {
    const size_t count = std::min<size_t>(rest[0]->place.count, rest.size());
    orthogonalize_round(rest.first(count), update.dtype);
    rest = rest.subspan(count);
  }
  for (const Shard* shard : shards) {
    if (shard->spec.decays && weight_decay != 0) shard->weight.mul_(1 - update.learning_rate * weight_decay);
    shard->weight.add_(shard->gradient, -update.learning_rate * 0.2 * std::sqrt(sides_of(shard->spec).second));
  }
}

}  // namespace burnish::muon
