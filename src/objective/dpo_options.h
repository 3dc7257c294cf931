#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/options.h"
#include "objective/pair_losses.h"

namespace burnish {

struct DpoOptions {
  enum class Divergence { reverse_kl, forward_kl, jensen_shannon, alpha };
  struct Term {
    const PairLoss* loss;
    double weight = 1;
  };

  std::vector<std::string> loss_types = {"sigmoid"};
  std::vector<double> loss_weights;
  double sft_weight = 0;
  PairSettings settings;
  Divergence divergence = Divergence::reverse_kl;
  double divergence_alpha = 0.5;
  std::optional<double> tail_weight;
  bool weighs_pairs = false;

  void declare(OptionTable& table);

  /// The losses to add up. Throws InputError when the options do not go together.
  [[nodiscard]] std::vector<Term> terms() const;
  [[nodiscard]] bool has(std::string_view loss_type) const;
  [[nodiscard]] bool needs_reference() const;
  /// The options that none of the losses reads.
  [[nodiscard]] std::vector<std::string> unread() const;
};

}  // namespace burnish
