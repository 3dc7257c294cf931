#pragma once

#include <string>

#include "data/splits.h"
#include "engine/runtime.h"
#include "train/command.h"
#include "train/model_options.h"

namespace burnish {

/// Gives each row of a file to a reward model.
class ScoreRows final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  ModelOptions model_;
  RuntimeOptions runtime_;
  FormatOptions format_;
  PlainSource data_;
};

}  // namespace burnish
