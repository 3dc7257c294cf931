#pragma once

#include "core/options.h"
#include "ops/loss.h"

namespace burnish {

struct KtoOptions {
  /// Without it, the loss is APO-zero for unpaired rows (D'Oosterlinck et al., 2024).
  bool has_baseline = true;
  double beta = 0.1;
  double desirable_weight = 1;
  double undesirable_weight = 1;

  void declare(OptionTable& table);
};

/// An estimate of the policy's divergence from the reference, from the log-probs of mismatched completions.
double kto_baseline(const Tensor& policy_S, const Tensor& reference_S);

/// KTO (Ethayarajh et al., 2024). The tensors have each example's label, and the reference's log-prob of it.
Objective kto(const KtoOptions& options, const Tensor& desirable_S, const Tensor& reference_S, double baseline);

}  // namespace burnish
