#pragma once

#include "data/examples/preference_data.h"
#include "objective/kto.h"
#include "train/training_command.h"

namespace burnish {

/// Kahneman-Tversky optimisation: learn from completions that are each marked as desirable or not.
class Kto final : public TrainingCommand {
 public:
  using TrainingCommand::TrainingCommand;

 private:
  [[nodiscard]] Traits traits() const override {
    return {.rows = RowKind::labelled, .learning_rate = 1e-6, .disable_dropout = true};
  }
  [[nodiscard]] RowSource row_source() const override { return {data_.splits, data_.max_length}; }
  void declare_method(OptionTable& table) override;
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override {
    return load_preference_data(data_, formatter, request);
  }
  [[nodiscard]] std::unique_ptr<Method> method_for(Job& job) const override;

  PreferenceDataOptions data_{.form = PreferenceForm::labelled};
  KtoOptions loss_;
  ReferenceOptions reference_;
};

}  // namespace burnish
