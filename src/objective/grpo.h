#pragma once

#include <optional>
#include <string>
#include <vector>

#include "objective/clipping.h"
#include "objective/group_batch.h"
#include "ops/loss.h"

namespace burnish {

struct GrpoOptions {
  enum class Loss { grpo, dapo, bnpo, dr_grpo, cispo, sapo, luspo, vespo };
  /// A setting that depends on the sign of the advantage.
  struct BySign {
    double positive = 0;
    double negative = 0;
  };

  Loss loss = Loss::dapo;
  Clipping clipping;
  /// One ratio for each completion, the geometric mean of its tokens' (GSPO: Zheng et al., 2025).
  bool ratio_per_sequence = false;
  double beta = 0;
  bool corrects_kl = true;
  double entropy_quantile = 1;
  std::optional<double> off_policy_limit;
  BySign sapo_temperature{1, 1.05};
  BySign vespo_power{2, 3};
  BySign vespo_decay{3, 2};

  void declare(OptionTable& table);

  /// The options that this loss does not read.
  [[nodiscard]] std::vector<std::string> unread() const;
};

/// GRPO (Shao et al., 2024) and its variants. `longest` is the limit on a completion's tokens.
Objective grpo_loss(const GrpoOptions& options, const GroupBatch& batch, int64_t longest);

}  // namespace burnish
