#pragma once

#include <string>

#include "data/formatter.h"
#include "engine/sampler.h"
#include "method/command.h"
#include "method/model_options.h"

namespace burnish {

/// Continues one prompt, or each row of a file.
class Generate final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  ModelOptions model_;
  RuntimeOptions runtime_;
  FormatOptions format_;
  std::string prompt_;
  std::string dataset_name_;
  std::string split_ = "train";
  Sampling sampling_;
  int64_t seed_ = 42;
};

}  // namespace burnish
