#pragma once

#include "ops/kernels/kernels.h"

namespace burnish {

/// What a head reports for a scored position: the columns of its table. The first two carry a gradient, and the
/// entropy where the pass asks for that.
enum class Score {
  /// Under a Lesson, minus the divergence. Beside that, only the entropy is then reported.
  log_prob,
  /// The output of a scalar head.
  value,
  entropy,
  /// 1 when the target is the likeliest token.
  is_top,
  mean_logit,
  /// See TokenScores.
  collision,
};
constexpr int64_t score_kinds = static_cast<int64_t>(Score::collision) + 1;

/// The table of a head that predicts tokens, and perhaps values too.
Tensor score_table(const TokenScores& scores, const Tensor& targets_N, const Tensor& values_N = {});
/// A table with one kind of score, and zeros for the others.
Tensor score_table(Score kind, const Tensor& x_N);

/// The totals of a whole optimizer step. Each loss term is a sum divided by one of them, so the terms of micro-batches
/// simply add up, however the step was cut.
struct StepCounts {
  /// How many positions of each example are scored.
  Tensor targets_S;

  [[nodiscard]] int64_t examples() const { return targets_S.size(0); }
  [[nodiscard]] int64_t targets() const { return targets_S.sum().item<int64_t>(); }
  /// The places of these examples' positions among those of the step.
  [[nodiscard]] Tensor places_N(const Tensor& examples_S) const;
};

/// The scores of some of a step's examples, one example after another, on the host.
class Scores {
 public:
  /// Of all of them.
  Scores(Tensor table_NX, const StepCounts& step);
  /// Of those with these indices.
  Scores(Tensor table_NX, const StepCounts& step, Tensor examples_S);

  /// In fp64, as all that follows from it.
  [[nodiscard]] Tensor operator[](Score kind) const;
  [[nodiscard]] const Tensor& table_NX() const { return table_NX_; }
  /// How many positions each example has.
  [[nodiscard]] Tensor lengths_S() const { return lengths_S_.to(at::kDouble); }
  /// Each position's index within its example.
  [[nodiscard]] Tensor offsets_N() const;

  /// Sums over each example's positions.
  [[nodiscard]] Tensor sum(const Tensor& x_N) const;
  [[nodiscard]] Tensor sum(Score kind) const { return sum((*this)[kind]); }
  /// Repeats each example's number at its positions.
  [[nodiscard]] Tensor spread(const Tensor& x_S) const { return x_S.index_select(0, owners_N_); }

  /// These examples' part of something that is known for each example of the step, or for each of its positions.
  [[nodiscard]] Tensor of_examples(const Tensor& step_S) const { return step_S.index_select(0, examples_S_); }
  [[nodiscard]] Tensor of_positions(const Tensor& step_N) const { return step_N.index_select(0, places_N_); }
  /// The same scores, with the step's examples joined into longer ones. `owners_S` has, ascending, the one that each is
  /// a part of, and `joined` counts those. These must be all the parts of theirs.
  [[nodiscard]] Scores as_parts_of(const Tensor& owners_S, const StepCounts& joined) const;
  /// Writes their table into that of the step.
  void copy_into(const Tensor& step_NX) const { step_NX.index_copy_(0, places_N_, table_NX_); }

 private:
  Tensor table_NX_;
  Tensor examples_S_;
  Tensor lengths_S_;
  /// Each position's example among these, and its place among the step's positions.
  Tensor owners_N_;
  Tensor places_N_;
};

}  // namespace burnish
