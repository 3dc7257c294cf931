#pragma once

#include "method/online/group_method.h"
#include "objective/rloo.h"

namespace burnish {

/// REINFORCE with the mean reward of a prompt's other completions for a baseline.
class Rloo final : public OnlineCommand {
 public:
  using OnlineCommand::OnlineCommand;

 private:
  [[nodiscard]] Traits traits() const override { return online_traits(1e-6); }
  void declare_method(OptionTable& table) override;
  void check(const Invocation& call, TrainingOptions& options) override;
  [[nodiscard]] std::unique_ptr<Method> method_for(Job& job) const override;

  GroupOptions groups_{.size = 2};
  Clipping clipping_;
  double beta_ = 0.05;
  bool standardises_ = false;
  std::vector<double> reward_range_;
};

}  // namespace burnish
