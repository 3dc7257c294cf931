#include "store/optimizer.h"

#include <algorithm>
#include <numeric>

#include "store/adafactor.h"
#include "store/adamw_8bit.h"

namespace burnish {
namespace {

using Kind = Optimizer::Kind;

Kind kind_for(const Optimizer& optimizer, const WeightSpec& spec) {
  const Kind kind = optimizer.algorithm();
  if (kind != Kind::adamw_8bit) return kind;
  return adamw_8bit::applies_to(spec.members.empty() ? spec : spec.member(0)) ? kind : Kind::adamw;
}

void apply_by_member(const Optimizer& optimizer, const Kernels& kernels, const Shard& shard, const Update& update) {
  const WeightSpec member = shard.spec.member(0);
  const int64_t count = shard.weight.numel() / member.size();
  for (int64_t i = 0; i < count; ++i) {
    const auto own = [&](const Tensor& x) { return x.view({count, -1}).select(0, i); };
    std::vector<Tensor> state(shard.state.size());
    std::ranges::transform(shard.state, state.begin(), own);
    const Shard whole{member, own(shard.weight), own(shard.gradient), state, [](const Tensor&) {}};
    optimizer.apply(kernels, {&whole, 1}, update);
  }
}

}  // namespace

void Optimizer::declare(OptionTable& table) {
  table
      .choice("optim", kind,
              {{"adamw_torch_fused", Kind::adamw},
               {"adamw_torch", Kind::adamw},
               {"adamw", Kind::adamw},
               {"paged_adamw_32bit", Kind::adamw},
               {"adamw_8bit", Kind::adamw_8bit},
               {"adamw_bnb_8bit", Kind::adamw_8bit},
               {"paged_adamw_8bit", Kind::adamw_8bit},
               {"adafactor", Kind::adafactor},
               {"sgd", Kind::sgd}},
              "The optimizer. The AdamW names with 8bit keep its state in 8 bits, and the others in fp32.")
      .alias("optimizer_type");
  table.option("adafactor", adafactor, "Use Adafactor, whatever optim says.");
  table.option("weight_decay", weight_decay, "Decay of matrices; biases and norms have none.").at_least(0);
  table.option("adam_beta1", beta1, "Decay of AdamW's mean gradient.").at_least(0).below(1);
  table.option("adam_beta2", beta2, "Decay of AdamW's mean squared gradient.").at_least(0).below(1);
  table.option("adam_epsilon", epsilon, "Added to AdamW's denominator.").above(0);
  table.option("max_grad_norm", max_grad_norm, "Clip the norm of all gradients to this; 0 is off.").at_least(0);
}

std::string Optimizer::name() const {
  if (is_adamw()) return algorithm() == Kind::adamw ? "adamw" : "adamw_8bit";
  return algorithm() == Kind::sgd ? "sgd" : "adafactor";
}

bool Optimizer::goes_by_member(const WeightSpec& spec) const {
  return !spec.members.empty() && (algorithm() == Kind::adafactor || kind_for(*this, spec) == Kind::adamw_8bit);
}

std::vector<StatePart> Optimizer::state_of(const WeightSpec& spec) const {
  if (!spec.members.empty()) {
    std::vector<StatePart> parts = state_of(spec.member(0));
    for (StatePart& part : parts) {
      part.shape.insert(part.shape.begin(), std::ssize(spec.members));
      part.covers = 1;
    }
    return parts;
  }
  switch (kind_for(*this, spec)) {
    case Kind::adamw:
      return {{"exp_avg", spec.shape}, {"exp_avg_sq", spec.shape}};
    case Kind::adamw_8bit:
      return adamw_8bit::state_of(spec);
    case Kind::adafactor:
      return adafactor::state_of(spec);
    case Kind::sgd:
      break;
  }
  return {};
}

int64_t Optimizer::granule(const WeightSpec& spec) const {
  if (goes_by_member(spec)) return spec.member(0).size();
  if (algorithm() == Kind::adafactor) return adafactor::granule(spec);
  int64_t granule = 1;
  for (const StatePart& part : state_of(spec)) granule = std::lcm(granule, std::max<int64_t>(part.covers, 1));
  return granule;
}

double Optimizer::clipping(double norm) const {
  // PyTorch's guard against a zero norm, which shows in the weights.
  return max_grad_norm > 0 ? std::min(1.0, max_grad_norm / (norm + 1e-6)) : 1;
}

void Optimizer::apply(const Kernels& kernels, std::span<const Shard> shards, const Update& update) const {
  const auto step_with = [&](double decay) {
    return AdamWStep{.learning_rate = update.learning_rate,
                     .beta1 = beta1,
                     .beta2 = beta2,
                     .epsilon = epsilon,
                     .weight_decay = decay,
                     .number = update.number,
                     .gradient_scale = update.gradient_scale};
  };
  std::vector<AdamWShard> together;
  for (const Shard& shard : shards) {
    const auto& [spec, weight, gradient, state, sum_over_shards] = shard;
    if (goes_by_member(spec)) {
      apply_by_member(*this, kernels, shard, update);
      continue;
    }
    const double decay = spec.decays ? weight_decay : 0;
    switch (kind_for(*this, spec)) {
      case Kind::adamw:
        together.push_back({weight, gradient, state[0], state[1], decay != 0});
        break;
      case Kind::adamw_8bit:
        adamw_8bit::apply(kernels, shard, step_with(decay));
        break;
      case Kind::adafactor:
        adafactor::apply(shard, update, decay);
        break;
      case Kind::sgd:
        if (decay != 0) weight.mul_(1 - update.learning_rate * decay);
        weight.add_(gradient, -update.learning_rate * update.gradient_scale);
    }
  }
  kernels.adamw_each(together, step_with(weight_decay));
}

}  // namespace burnish
