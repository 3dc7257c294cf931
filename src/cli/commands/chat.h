#pragma once

#include <string>

#include "cli/commands/generator.h"

namespace burnish {

/// A conversation: each line of standard input is a user's turn, and the answer is shown as it is drawn.
class ChatCommand final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  std::string answer(const Example& prompt, size_t turn, const Invocation& call);

  Generator generator_;
  std::string system_prompt_;
  PromptForm form_;
};

}  // namespace burnish
