#pragma once

#include "data/examples/prompts.h"
#include "method/online/open_loop.h"
#include "method/rewards/source.h"
#include "train/reference/reference_files.h"
#include "train/stops.h"
#include "train/training_command.h"

namespace burnish {

/// What all online methods have in common.
struct OnlineOptions {
  PromptDataOptions data;
  Sampling sampling;
  StopOptions stops;
  RewardOptions rewards;
  ReferenceOptions reference;
  bool shuffles = true;
  bool logs_all = false;
  std::optional<int64_t> samples_shown;

  /// `length_name` is the method's own name for the limit on a completion's tokens.
  void declare(OptionTable& table, const std::string& length_name);

  /// Settles the shared options that an online method takes differently.
  void settle(const Invocation& call, TrainingOptions& options) const;
};

/// An online method, as a command.
class OnlineCommand : public TrainingCommand {
 public:
  using TrainingCommand::TrainingCommand;

 protected:
  [[nodiscard]] static Traits online_traits(double learning_rate) {
    return {.learning_rate = learning_rate, .disable_dropout = true, .takes_encoder = true, .is_online = true};
  }

  [[nodiscard]] RowSource row_source() const final {
    const PromptDataOptions& data = online_.data;
    const int64_t beside =
        data.max_length ? std::max(*data.max_length - online_.sampling.max_new_tokens, *data.max_length / 2) : 512;
    return {data.splits, data.max_prompt_length.value_or(beside)};
  }
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const final {
    return load_prompt_data(online_.data, formatter, request);
  }
  void drive(TrainingRun& run, const Job& job) const final {
    job.is_open_loop() ? follow_driver(run, job) : run.to_end();
  }

  OnlineOptions online_;
};

}  // namespace burnish
