#pragma once

#include <string>

#include "cli/commands/generator.h"

namespace burnish {

/// Continues one prompt, or each row of a file.
class Generate final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  Generator generator_;
  std::string prompt_;
  PlainSource data_;
  PromptForm form_;
};

}  // namespace burnish
