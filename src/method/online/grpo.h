#pragma once

#include "method/online/group_method.h"
#include "objective/grpo.h"

namespace burnish {

/// Group relative policy optimisation: raise the completions of a prompt that score above the others.
class Grpo final : public OnlineCommand {
 public:
  using OnlineCommand::OnlineCommand;

 private:
  [[nodiscard]] Traits traits() const override { return online_traits(1e-6); }
  void declare_method(OptionTable& table) override;
  void check(const Invocation& call, TrainingOptions& options) override;
  [[nodiscard]] std::unique_ptr<Method> method_for(Job& job) const override;

  GroupOptions groups_;
  GrpoOptions loss_;
  RewardScale scale_ = RewardScale::group;
  bool decouples_ = false;
};

}  // namespace burnish
