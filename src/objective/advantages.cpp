#include "objective/advantages.h"

#include <cmath>

namespace burnish {
namespace {

/// TRL's guard against a spread of 0.
constexpr double least_spread = 1e-4;

Tensor centred(const Tensor& x) { return x - x.nanmean(-1, true); }
Tensor standardise(const Tensor& x) { return centred(x) / (spread_of(x) + least_spread); }
Tensor count_of(const Tensor& x) { return x.isnan().logical_not().sum(-1, true).to(at::kDouble); }

Tensor group_spreads(const Tensor& rewards_S, int64_t group) {
  return spread_of(rewards_S.view({-1, group})).flatten().repeat_interleave(group);
}

}  // namespace

Tensor spread_of(const Tensor& x) {
  const Tensor count = count_of(x);
  return (centred(x).square().nansum(-1, true) / (count - 1)).sqrt().masked_fill(count < 2, NAN);
}

Tensor combine_rewards(const Tensor& rewards_SX, const Tensor& weights_X) {
  return (rewards_SX * weights_X).nansum(1).masked_fill(rewards_SX.isnan().all(1), NAN);
}

GroupAdvantages group_advantages(const Tensor& rewards_S, int64_t group, RewardScale scale) {
  const Tensor spreads_S =
      scale == RewardScale::batch ? spread_of(rewards_S).expand_as(rewards_S) : group_spreads(rewards_S, group);
  const Tensor leads_S = centred(rewards_S.view({-1, group})).flatten();
  return {(scale == RewardScale::none ? leads_S : leads_S / (spreads_S + least_spread)).nan_to_num(0.0), spreads_S};
}

GroupAdvantages decoupled_advantages(const Tensor& rewards_SX, const Tensor& weights_X, int64_t group) {
  const Tensor standard_SX = standardise(rewards_SX.t().unflatten(1, {-1, group})).flatten(1).t();
  const Tensor rewards_S = (standard_SX * weights_X).nansum(1).masked_fill(rewards_SX.isnan().all(1), NAN);
  return {standardise(rewards_S).nan_to_num(0.0), spread_of(rewards_S).expand_as(rewards_S)};
}

GroupAdvantages leave_one_out(const Tensor& rewards_S, int64_t group, bool standardised) {
  const Tensor grouped = rewards_S.view({-1, group});
  const Tensor leads_S = (grouped - (grouped.nansum(1, true) - grouped) / (count_of(grouped) - 1)).flatten();
  return {(standardised ? standardise(leads_S) : leads_S).nan_to_num(0.0), group_spreads(rewards_S, group)};
}

Tensor generalised_advantages(const Tensor& rewards_N, const Tensor& values_N, const Tensor& lengths_S, double gamma,
                              double lambda) {
  Tensor advantages_N = at::empty_like(rewards_N);
  const auto rewards = rewards_N.accessor<double, 1>();
  const auto values = values_N.accessor<double, 1>();
  auto advantages = advantages_N.accessor<double, 1>();
  const auto lengths = lengths_S.accessor<int64_t, 1>();
  for (int64_t sequence = 0, first = 0; sequence < lengths.size(0); first += lengths[sequence++]) {
    double next_value = 0;
    double next_advantage = 0;
    for (int64_t i = first + lengths[sequence] - 1; i >= first; --i) {
      advantages[i] = next_advantage = rewards[i] + gamma * next_value - values[i] + gamma * lambda * next_advantage;
      next_value = values[i];
    }
  }
  return advantages_N;
}

Tensor whiten(const Tensor& x_N) { return centred(x_N) / (spread_of(x_N).nan_to_num(0.0).square() + 1e-8).sqrt(); }

}  // namespace burnish
