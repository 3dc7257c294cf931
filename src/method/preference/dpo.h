#pragma once

#include "data/examples/preference_data.h"
#include "objective/dpo_options.h"
#include "train/training_command.h"

namespace burnish {

/// Direct preference optimisation and its family: raise a pair's chosen completion over its rejected one.
class Dpo final : public TrainingCommand {
 public:
  using TrainingCommand::TrainingCommand;

 private:
  [[nodiscard]] Traits traits() const override {
    return {.rows = RowKind::pair, .learning_rate = 1e-6, .disable_dropout = true};
  }
  [[nodiscard]] RowSource row_source() const override { return {data_.splits, data_.max_length}; }
  void declare_method(OptionTable& table) override;
  void check(const Invocation& call, TrainingOptions& options) override;
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override {
    return load_preference_data(data_, formatter, request);
  }
  [[nodiscard]] std::unique_ptr<Method> method_for(Job& job) const override;

  PreferenceDataOptions data_{.form = PreferenceForm::pairs};
  DpoOptions loss_;
  ReferenceOptions reference_;
};

}  // namespace burnish
