#include "store/optimizer.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "store/adafactor.h"
#include "store/adamw_8bit.h"
#include "store/muon.h"

namespace burnish {
namespace {

using Kind = Optimizer::Kind;

/// By which a weight's learning rate differs from the schedule's.
double rate_factor(const Optimizer& optimizer, const WeightSpec& spec) {
  if (!optimizer.up_rate) return 1;
  if (spec.role == WeightRole::adapter_of_embedding)
    return optimizer.peak_rate > 0 ? optimizer.embedding_rate / optimizer.peak_rate : 0;
  // As in PEFT, norms and biases that are trained beside the adapter go with the up matrices.
  return spec.role == WeightRole::adapter_up || spec.shape.size() == 1 ? *optimizer.up_rate : 1;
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

void apply_at_one_rate(const Optimizer& optimizer, const Kernels& kernels, std::span<const Shard> shards,
                       const Update& update) {
  const auto step_with = [&](double decay) {
    return AdamWStep{.learning_rate = update.learning_rate,
                     .beta1 = optimizer.beta1,
                     .beta2 = optimizer.beta2,
                     .epsilon = optimizer.epsilon,
                     .weight_decay = decay,
                     .number = update.number,
                     .gradient_scale = update.gradient_scale};
  };
  std::vector<AdamWShard> together;
  std::vector<const Shard*> matrices;
  for (const Shard& shard : shards) {
    const double decay = shard.spec.decays ? optimizer.weight_decay : 0;
    switch (optimizer.algorithm_for(shard.spec)) {
      case Kind::adamw:
        together.push_back({shard.weight, shard.gradient, shard.state[0], shard.state[1], decay != 0});
        break;
      case Kind::adamw_8bit:
        adamw_8bit::apply(kernels, shard, step_with(decay));
        break;
      case Kind::adafactor:
        adafactor::apply(shard, update, decay);
        break;
      case Kind::muon:
        matrices.push_back(&shard);
        break;
      case Kind::sgd:
        if (decay != 0) shard.weight.mul_(1 - update.learning_rate * decay);
        shard.weight.add_(shard.gradient, -update.learning_rate * update.gradient_scale);
    }
  }
  kernels.adamw_each(together, step_with(optimizer.weight_decay));
  muon::apply(matrices, update, optimizer.weight_decay);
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
               {"muon", Kind::muon},
               {"sgd", Kind::sgd}},
              "The optimizer. The AdamW names with 8bit keep its state in 8 bits, and the others in fp32.")
      .alias("optimizer_type");
  table.option("adafactor", adafactor, "Use Adafactor, whatever optim says.");
  table.option("weight_decay", weight_decay, "Decay of matrices; biases and norms have none.").at_least(0);
  table.option("adam_beta1", beta1, "Decay of AdamW's mean gradient.").at_least(0).below(1);
  table.option("adam_beta2", beta2, "Decay of AdamW's mean squared gradient.").at_least(0).below(1);
  table.option("adam_epsilon", epsilon, "Added to AdamW's denominator.").above(0);
  table.option("max_grad_norm", max_grad_norm, "Clip the norm of all gradients to this; 0 is off.").at_least(0);
  table.option("loraplus_lr_ratio", up_rate, "LoRA+: train the adapter's B matrices this many times as fast.").above(0);
  table.option("loraplus_lr_embedding", embedding_rate, "With it, the learning rate of an embedding's adapter.")
      .at_least(0);
}

std::string Optimizer::name() const {
  constexpr std::array names = {"adamw", "sgd", "adamw_8bit", "adafactor", "muon"};
  return names.at(static_cast<size_t>(algorithm()));
}

Kind Optimizer::algorithm_for(const WeightSpec& spec) const {
  if (algorithm() == Kind::muon) return muon::applies_to(spec) ? Kind::muon : Kind::adamw;
  if (algorithm() != Kind::adamw_8bit) return algorithm();
  return adamw_8bit::applies_to(spec.members.empty() ? spec : spec.member(0)) ? Kind::adamw_8bit : Kind::adamw;
}

bool Optimizer::goes_by_member(const WeightSpec& spec) const {
  return !spec.members.empty() && algorithm_for(spec) != Kind::adamw && algorithm() != Kind::sgd;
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
  switch (algorithm_for(spec)) {
    case Kind::adamw:
      return {{"exp_avg", spec.shape}, {"exp_avg_sq", spec.shape}};
    case Kind::adamw_8bit:
      return adamw_8bit::state_of(spec);
    case Kind::adafactor:
      return adafactor::state_of(spec);
    case Kind::muon:
      return {{"momentum_buffer", spec.shape}};
    case Kind::sgd:
      break;
  }
  return {};
}

int64_t Optimizer::granule(const WeightSpec& spec) const {
  if (goes_by_member(spec)) return spec.member(0).size();
  if (algorithm() == Kind::adafactor) return adafactor::granule(spec);
  if (algorithm_for(spec) == Kind::muon) return muon::granule(spec);
  int64_t granule = 1;
  for (const StatePart& part : state_of(spec)) granule = std::lcm(granule, std::max<int64_t>(part.covers, 1));
  return granule;
}

bool Optimizer::divides_by_expert(const WeightSpec& spec) const {
  if (!spec.trained || algorithm_for(spec) == Kind::adamw || algorithm() == Kind::sgd) return true;
  return spec.shape.size() == 3 && spec.size() / spec.experts % granule(spec) == 0;
}

double Optimizer::clipping(double norm) const {
  // PyTorch's guard against a zero norm, which shows in the weights.
  return max_grad_norm > 0 ? std::min(1.0, max_grad_norm / (norm + 1e-6)) : 1;
}

void Optimizer::apply(const Kernels& kernels, std::span<const Shard> shards, const Update& update) const {
  std::map<double, std::vector<Shard>> by_rate;
  for (const Shard& shard : shards) {
    if (goes_by_member(shard.spec)) {
      apply_by_member(*this, kernels, shard, update);
    } else {
      by_rate[rate_factor(*this, shard.spec)].push_back(shard);
    }
  }
  for (const auto& [factor, some] : by_rate) {
    Update own = update;
    own.learning_rate *= factor;
    apply_at_one_rate(*this, kernels, some, own);
  }
}

}  // namespace burnish
