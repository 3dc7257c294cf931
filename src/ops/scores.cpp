#include "ops/scores.h"

#include <utility>
#include <vector>

#include "core/error.h"

namespace burnish {
namespace {

Tensor starts_of(const Tensor& lengths_S) { return lengths_S.cumsum(0) - lengths_S; }

}  // namespace

Tensor score_table(const TokenScores& scores, const Tensor& targets_N, const Tensor& values_N) {
  return at::stack(
      {scores.log_probs_N, values_N.defined() ? values_N : at::zeros_like(scores.entropy_N), scores.entropy_N,
       scores.top_tokens_N.eq(targets_N).to(at::kFloat), scores.mean_logits_N, scores.collisions_N},
      1);
}

Tensor score_table(Score kind, const Tensor& x_N) {
  std::vector<Tensor> columns(score_kinds, at::zeros_like(x_N));
  columns[static_cast<size_t>(kind)] = x_N;
  return at::stack(columns, 1);
}

Tensor StepCounts::places_N(const Tensor& examples_S) const {
  const Tensor lengths_S = targets_S.index_select(0, examples_S);
  const Tensor shifts_N =
      (starts_of(targets_S).index_select(0, examples_S) - starts_of(lengths_S)).repeat_interleave(lengths_S);
  return at::arange(shifts_N.size(0), at::kLong) + shifts_N;
}

Scores::Scores(Tensor table_NX, const StepCounts& step)
    : Scores(std::move(table_NX), step, at::arange(step.examples(), at::kLong)) {}

Scores::Scores(Tensor table_NX, const StepCounts& step, Tensor examples_S)
    : table_NX_(std::move(table_NX)),
      examples_S_(std::move(examples_S)),
      lengths_S_(of_examples(step.targets_S)),
      owners_N_(at::repeat_interleave(lengths_S_)),
      places_N_(step.places_N(examples_S_)) {
  require(table_NX_.size(0) == owners_N_.size(0), "a table has a row for each scored position");
}

Tensor Scores::operator[](Score kind) const { return table_NX_.select(1, static_cast<int64_t>(kind)).to(at::kDouble); }

Scores Scores::as_parts_of(const Tensor& owners_S, const StepCounts& joined) const {
  return {table_NX_, joined, std::get<0>(at::unique_consecutive(of_examples(owners_S)))};
}

Tensor Scores::offsets_N() const { return at::arange(owners_N_.size(0), at::kLong) - spread(starts_of(lengths_S_)); }

Tensor Scores::sum(const Tensor& x_N) const {
  return at::zeros(lengths_S_.sizes(), x_N.options()).index_add(0, owners_N_, x_N);
}

}  // namespace burnish
