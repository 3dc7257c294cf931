#include "objective/dpo_options.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

std::vector<std::string> loss_names() {
  std::vector<std::string> names;
  for (const PairLoss& loss : pair_losses()) names.emplace_back(loss.name);
  return names;
}

const PairLoss& loss_named(const std::string& name) {
  const auto found = std::ranges::find(pair_losses(), name, &PairLoss::name);
  if (found != pair_losses().end()) return *found;
  const auto guess = nearest(name, loss_names());
  throw InputError(
      fmt::format("loss_type has {}, which is unknown.", in_quotes(name)),
      guess ? fmt::format("Did you mean {}?", *guess) : fmt::format("Choose from: {}.", fmt::join(loss_names(), ", ")));
}

}  // namespace

void DpoOptions::declare(OptionTable& table) {
  table.option("loss_type", loss_types, fmt::format("The losses to add up, from: {}.", fmt::join(loss_names(), ", ")));
  table.option("loss_weights", loss_weights, "A weight for each of them; 1 when unset.").at_least(0);
  table.option("rpo_alpha", sft_weight, "Add the loss sft with this weight.").at_least(0);
  table.option("beta", settings.beta, "How strongly the policy is held to the reference. In ORPO, the odds' weight.")
      .above(0);
  table.option("label_smoothing", settings.label_smoothing, "The probability that a preference is wrong.")
      .at_least(0)
      .below(0.5);
  table.option("simpo_gamma", settings.simpo_gamma, "The margin that SimPO asks for.");
  table.option("discopop_tau", settings.discopop_tau, "The temperature of DiscoPOP's blend.").above(0);
  table.choice("f_divergence_type", divergence,
               {{"reverse_kl", Divergence::reverse_kl},
                {"forward_kl", Divergence::forward_kl},
                {"js_divergence", Divergence::jensen_shannon},
                {"alpha_divergence", Divergence::alpha}},
               "The divergence from the reference that is penalised.");
  table.option("f_alpha_divergence_coef", divergence_alpha, "The alpha of alpha_divergence.");
  table.option("ld_alpha", tail_weight, "The weight of the tokens by which a pair's longer completion is longer.")
      .at_least(0)
      .at_most(1);
  table.option("use_weighting", weighs_pairs, "Weigh each pair by how likely the policy is to write it (WPO).");
  table.refuse("reference_free", {"false"}, "Use --loss_type simpo or orpo.");
}

std::vector<DpoOptions::Term> DpoOptions::terms() const {
  if (loss_types.empty()) throw InputError("loss_type names no loss.", "Name one, such as sigmoid.");
  if (!loss_weights.empty() && loss_weights.size() != loss_types.size()) {
    throw InputError(fmt::format("loss_weights has {}, but loss_type has {}.",
                                 counted(std::ssize(loss_weights), "weight"), counted(std::ssize(loss_types), "name")),
                     "Give one weight for each loss.");
  }
  if (has("exo_pair") && settings.label_smoothing == 0) {
    throw InputError("loss_type exo_pair takes the log of label_smoothing, which is 0.",
                     "Pass --label_smoothing 1e-3, as its paper does.");
  }
  std::vector<Term> all;
  for (size_t i = 0; i < loss_types.size(); ++i) {
    all.push_back({&loss_named(loss_types[i]), loss_weights.empty() ? 1 : loss_weights[i]});
    if (all.back().loss->plain_ratios && divergence != Divergence::reverse_kl) {
      throw InputError(fmt::format("loss_type {} has no form for another f_divergence_type.", loss_types[i]),
                       "Leave f_divergence_type out, or choose another loss.");
    }
    if (all.back().loss->reference_free && tail_weight.value_or(1) != 1) {
      throw InputError(
          fmt::format("loss_type {} already divides by the length, and has no form for ld_alpha.", loss_types[i]),
          "Leave ld_alpha out, or choose another loss.");
    }
  }
  if (sft_weight > 0) all.push_back({&loss_named("sft"), sft_weight});
  return all;
}

bool DpoOptions::has(std::string_view loss_type) const { return std::ranges::count(loss_types, loss_type) > 0; }

bool DpoOptions::needs_reference() const {
  // By itself, sft keeps a reference for the sake of its metrics, as in TRL.
  std::vector<Term> others = terms();
  std::erase_if(others, [](const Term& term) { return term.loss->name == "sft"; });
  return others.empty() || std::ranges::any_of(others, [](const Term& term) { return !term.loss->reference_free; });
}

std::vector<std::string> DpoOptions::unread() const {
  std::vector<std::string> names;
  const bool smoothed = std::ranges::any_of(terms(), [](const Term& term) { return term.loss->smoothed; });
  if (!smoothed && settings.label_smoothing > 0) names.emplace_back("label_smoothing");
  if (!has("simpo")) names.emplace_back("simpo_gamma");
  if (!has("discopop")) names.emplace_back("discopop_tau");
  if (divergence != Divergence::alpha) names.emplace_back("f_alpha_divergence_coef");
  return names;
}

}  // namespace burnish
