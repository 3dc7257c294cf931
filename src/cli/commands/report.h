#pragma once

#include "train/command.h"

namespace burnish {

/// Writes one HTML page about runs.
class ReportCommand final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  std::vector<std::string> runs_;
  std::string output_;
};

}  // namespace burnish
