#pragma once

#include "data/sft_data.h"
#include "method/command.h"
#include "method/training_options.h"

namespace burnish {

/// Supervised fine-tuning: raise the likelihood of each row's targets.
class Sft : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 protected:
  /// The rows as training takes them. Says what was truncated or dropped.
  [[nodiscard]] Splits load_data(const Formatter& formatter, Console& console) const;

  TrainingOptions options;

 private:
  SftDataOptions data_;
  bool dynamic_ = false;
};

/// Shows the rows of that job as the model will see them. It needs no weights.
class InspectSft final : public Sft {
 public:
  void run(const Invocation& call) override;
};

}  // namespace burnish
