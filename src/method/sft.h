#pragma once

#include "data/examples/sft_data.h"
#include "train/training_command.h"

namespace burnish {

/// Supervised fine-tuning: raise the likelihood of each row's targets.
class Sft final : public TrainingCommand {
 public:
  using TrainingCommand::TrainingCommand;

 private:
  [[nodiscard]] Traits traits() const override { return {.takes_encoder = true}; }
  [[nodiscard]] RowSource row_source() const override { return {data_.splits, data_.max_length}; }
  void declare_method(OptionTable& table) override;
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override {
    return load_sft_data(data_, formatter, request);
  }
  [[nodiscard]] std::unique_ptr<Method> method_for(Job& job) const override;

  SftDataOptions data_;
  bool dynamic_ = false;
};

}  // namespace burnish
