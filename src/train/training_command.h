#pragma once

#include "train/checkpoints/resume.h"
#include "train/evaluation_task.h"
#include "train/method.h"

namespace burnish {

/// A training method, as the commands METHOD, "eval METHOD", "inspect METHOD" and "plan METHOD".
class TrainingCommand final : public Command {
 public:
  enum class Mode { train, evaluate, inspect, plan };

  TrainingCommand(std::unique_ptr<Method> method, std::unique_ptr<EvaluationTask> task, Mode mode)
      : method_(std::move(method)), task_(std::move(task)), traits_(method_->traits()), mode_(mode) {}

  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  /// Settles the device, which need not be here.
  [[nodiscard]] PlanAssumptions assume_device();
  [[nodiscard]] Splits assume_data(const DecoderConfig& config, PlanAssumptions& assumed, Console& console) const;
  /// Throws InputError for a model that the method cannot train.
  void check_model(const ModelFiles& files) const;
  void scale_rope(ModelFiles& files, const Invocation& call) const;
  void quantize_as_trained(const ModelFiles& files, const Invocation& call);
  /// Settles the format's fields that are no options.
  [[nodiscard]] Formatter formatter_for(const ModelFiles& files, const Origin& origin);
  /// The model with room for the tokens that the job adds, and with the rows of tokens that its adapter must train.
  [[nodiscard]] ModelSpec fit_vocabulary(ModelSpec model_spec, const Formatter& formatter, const Splits& data,
                                         const Origin& origin, Console& console);
  [[nodiscard]] uint64_t data_seed() const { return options_.data_seed.value_or(options_.seed); }
  /// The rows as training takes them. Says what was truncated or dropped.
  [[nodiscard]] Splits read_rows(const Formatter& formatter, Console& console) const;

  /// It holds the options as they were read. The job runs on a clone.
  std::unique_ptr<Method> method_;
  std::unique_ptr<EvaluationTask> task_;
  /// Whether the options ask for it.
  bool has_task_ = false;
  Method::Traits traits_;
  Mode mode_;
  TrainingOptions options_;
  std::string planned_gpu_;
};

}  // namespace burnish
