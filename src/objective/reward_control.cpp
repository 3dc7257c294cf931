#include "objective/reward_control.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "objective/statistics.h"

namespace burnish {

void KlControl::declare(OptionTable& table) {
  table.option("kl_coef", weight, "The weight of the penalty on divergence from the reference.")
      .alias("init_kl_coef")
      .at_least(0);
  table.option("adap_kl_ctrl", adapts, "Steer that weight, so that the divergence of a completion nears target.");
  table.option("target", target, "That divergence.").above(0);
  table.option("horizon", horizon, "The rollouts over which the weight changes by at most a fifth.").above(0);
}

void KlControl::observe(double kl, int64_t rollouts) {
  const double change = std::clamp(kl / target - 1, -0.2, 0.2) * static_cast<double>(rollouts) / horizon;
  // A batch far larger than the horizon must not turn the penalty into a reward.
  if (adapts) weight *= std::max(1 + change, 0.5);
}

void ScoreScale::declare(OptionTable& table) {
  table.option("use_score_scaling", scales, "Divide scores by the standard deviation of all so far.");
  table.option("use_score_norm", centres, "Subtract their mean first.");
  table.option("score_clip", clip, "Then keep them within this distance of 0.").above(0);
}

void ScoreScale::observe(const Tensor& scores_S) {
  const auto added = static_cast<double>(scores_S.size(0));
  const double shift = average(scores_S) - mean;
  squares +=
      (scores_S - average(scores_S)).square().sum().item<double>() + shift * shift * count * added / (count + added);
  count += added;
  mean += shift * added / count;
}

Tensor ScoreScale::apply(Tensor scores_S) const {
  if (scales) {
    // While all scores are equal, they have no scale.
    const double spread = squares > 0 ? std::sqrt(squares / (count - 1)) + std::numeric_limits<float>::epsilon() : 1;
    scores_S = (centres ? scores_S - mean : scores_S) / spread;
  }
  return clip ? scores_S.clamp(-*clip, *clip) : scores_S;
}

}  // namespace burnish
