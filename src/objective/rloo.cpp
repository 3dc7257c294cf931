#include "objective/rloo.h"

namespace burnish {

Objective rloo_loss(const Clipping& clipping, const GroupBatch& batch) {
  const auto ratios_S = [=](const Scores& scores) { return scores.sum(batch.log_ratios_N(scores)).exp(); };
  const auto loss = [=](const Scores& scores, const StepCounts&) {
    const Tensor weights_S = scores.sum(batch.weights_N(scores)) / scores.lengths_S();
    const Tensor terms_S = weights_S * clipping.loss(ratios_S(scores), scores.of_examples(batch.advantages_S));
    const int64_t counted = batch.advantages_S.size(0);
    const double share = counted == 0 ? 1 : static_cast<double>(terms_S.size(0)) / static_cast<double>(counted);
    return (terms_S.sum() - share * batch.left_out_S.sum()) / batch.completions;
  };
  const auto metrics = [=](const Scores& scores) {
    const Tensor low_S = batch.among_all(clipping.clips_low(ratios_S(scores), batch.advantages_S));
    const Tensor high_S = batch.among_all(clipping.clips_high(ratios_S(scores), batch.advantages_S));
    return policy_metrics(scores, batch) + clip_metrics(low_S, high_S, low_S, high_S);
  };
  return {loss, metrics, batch.is_linear() ? Objective::Form::linear : Objective::Form::separable};
}

}  // namespace burnish
