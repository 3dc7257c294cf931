#include "engine/untrained_tokens.h"

#include <algorithm>

namespace burnish {
namespace {

constexpr double least_norm_share = 0.1;
constexpr int64_t sampled_rows = 64;

Tensor read_rows(const ModelSpec& model_spec, const std::string& module, std::span<const TokenId> tokens) {
  const std::vector<ModelTensor>& all = model_spec.model.tensors;
  const auto table = std::ranges::find(all, module + ".weight", &ModelTensor::name);

  WeightSource source = *model_spec.weights.source_of(table->weight);
  source.rows.assign(tokens.begin(), tokens.end());
  return read_weight(source, {.shape = {std::ssize(tokens), model_spec.config.width}}, at::kFloat, {}).to(at::kFloat);
}

}  // namespace

std::vector<TokenId> untrained_among(std::span<const TokenId> used, std::span<const TokenId> reserved,
                                     const ModelSpec& model_spec, bool stops_after_turns) {
  const double most_similarity = stops_after_turns ? 0.999 : 0.9;
  std::vector<TokenId> untrained;
  if (used.empty() || model_spec.weights.are_assumed()) return untrained;
  const ModuleNames& names = model_spec.config.names;
  std::vector<TokenId> sample;
  sample.reserve(sampled_rows);
  for (int64_t i = 0; i < sampled_rows; ++i)
    sample.push_back(static_cast<TokenId>(model_spec.config.vocabulary * i / sampled_rows));
  const auto usual_norm = read_rows(model_spec, names.embedding, sample).norm(2, 1).median().item<double>();
  const Tensor norms_U = read_rows(model_spec, names.embedding, used).norm(2, 1);

  const std::string& head = model_spec.tuning.head == Head::tokens ? names.head : names.embedding;
  const auto directions = [&](std::span<const TokenId> tokens) {
    const Tensor rows = read_rows(model_spec, head, tokens);
    return rows / rows.norm(2, 1, /*keepdim=*/true).clamp_min(1e-30);
  };
  // Each is also like itself.
  const Tensor alike_U = directions(used).mm(directions(reserved).t()).gt(most_similarity).sum(1);
  for (int64_t i = 0; i < std::ssize(used); ++i) {
    if (norms_U[i].item<double>() < least_norm_share * usual_norm || alike_U[i].item<int64_t>() > 1)
      untrained.push_back(used[i]);
  }
  return untrained;
}

}  // namespace burnish
