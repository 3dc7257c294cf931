#pragma once

#include <optional>

#include "data/examples/formatter.h"
#include "train/command.h"
#include "train/model_options.h"
#include "train/output/output_folder.h"

namespace burnish {

/// Folds an adapter into its base model.
class Merge final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  ModelOptions model_;
  FormatOptions format_;
  Quantization quantization_;
  OutputOptions output_{.folder = ""};
  std::string export_dir_;
  std::optional<DType> dtype_;
};

}  // namespace burnish
