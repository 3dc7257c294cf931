#pragma once

#include "method/online/ppo_method.h"

namespace burnish {

/// Proximal policy optimisation, with the options of TRL's last PPO and of its first.
class Ppo final : public OnlineCommand {
 public:
  using OnlineCommand::OnlineCommand;

 private:
  [[nodiscard]] Traits traits() const override;
  void declare_method(OptionTable& table) override;
  void check(const Invocation& call, TrainingOptions& options) override;
  [[nodiscard]] std::unique_ptr<Method> method_for(Job& job) const override {
    return make_method(settings_, online_, job);
  }

  void settle_batches(const Invocation& call, StepOptions& steps);

  PpoSettings settings_;
  std::string sft_model_;
  std::optional<int64_t> rollouts_;
  std::optional<int64_t> mini_batch_;
};

}  // namespace burnish
