#pragma once

#include "engine/runtime.h"
#include "train/command.h"

namespace burnish {

/// Checks what a job would rely on: the devices, the fast kernels and the ranks' exchanges.
class Doctor final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  RuntimeOptions runtime_;
};

}  // namespace burnish
