#pragma once

#include <optional>
#include <vector>

#include "core/os/signals.h"
#include "train/driven/open_loop.h"
#include "train/learning_signal.h"
#include "train/output/model_record.h"
#include "train/output/recorder.h"
#include "train/output/watcher.h"
#include "train/preview.h"

namespace burnish {

/// Owns a run: its models, its place in the schedule, its output folder and its logs. Every rank makes one, and calls
/// it alike. trainer.cpp has its setup and its verbs, and loop.cpp the loop that all methods share.
class Trainer final : public Executor {
 public:
  /// Sets the job up, at its beginning or at a checkpoint, and takes its model specs. All input is checked before any
  /// weight is read, and before anything in the output folder changes.
  Trainer(Method& method, Job& job);

  /// Trains to the last step, or for as long as the job's driver asks, and saves the result. Returns a summary.
  Json run();

  [[nodiscard]] StepContext context() const override;
  std::vector<Completion> sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                 Dialogue* dialogue) override;
  Scores score(const Batch& batch, ModelId model, std::optional<RandomKey> dropout_key) override;
  Metrics forward_backward(const Batch& batch, const Objective& objective, ModelId model) override;
  /// Throws Error, which names the rows, when the loss or the gradient is not finite.
  void step() override;
  /// Saves the present model as the job's result.
  void save() { recorder_.save_result(*models_); }
  /// The same in another folder. Throws InputError when that may not be written.
  void save(const OutputOptions& output) { recorder_.save_copy(*models_, output); }

  // The parts of a loop.

  [[nodiscard]] LoadedModels& models() { return *models_; }
  /// Those on which the policy's answers end.
  [[nodiscard]] const std::vector<TokenId>& stop_tokens() const { return stop_tokens_; }
  /// Runs a step, and writes a line of metrics if that is due. Returns the step's own.
  Metrics train_step(const std::function<StepResult()>& work);
  void log(Metrics line);
  void checkpoint_if_due();
  /// When any rank has had a signal, saves a checkpoint and throws Interrupted.
  void stop_if_signalled(const DeferredSignals& signals);
  /// When the work throws CleanFailure, saves a checkpoint and throws an Error that says how to resume.
  void saving_on_failure(const std::function<void()>& work);

 private:
  /// A call of `forward_backward` since the last update.
  struct Backward {
    std::vector<const Example*> examples;
    Batch batch;
    Objective objective;
    ModelId model;
    double loss = 0;
  };

  /// What is to follow the present step. The user's callbacks may change it.
  struct Due {
    bool log = false;
    bool evaluation = false;
    bool checkpoint = false;
    bool stop = false;
  };

  void load_models(const Plan& layout, const std::optional<Path>& checkpoint);
  Metrics add_gradients(Backward& call);
  [[noreturn]] void stop_on(std::string_view what, double value) const;
  Json finish(const std::optional<std::string>& preview_before);

  void train();
  void train_steps(const DeferredSignals& signals);
  void evaluate();
  /// Lets the user's callbacks, if there are any, hear of an event under transformers' name.
  void tell(const char* event, const Metrics& metrics = {});
  void save_last_or_best();
  [[nodiscard]] std::string idle_cause(const StepResult& result) const;
  [[nodiscard]] bool is_best() const { return options_.keeps_best() && state_.best.step == state_.step; }
  [[nodiscard]] bool has_diverged() const { return high_losses_ >= options_.best.watchdog_patience; }
  [[nodiscard]] bool stops_early() const {
    return due_.stop || has_diverged() || options_.best.is_out_of_patience(state_.best);
  }

  Stopwatch since_start_;
  /// The steps in a row whose loss was above loss_watchdog_threshold.
  int64_t high_losses_ = 0;
  Method& method_;
  Job& job_;
  const TrainingOptions& options_;
  Console& console_;
  ModelRecord record_;
  std::vector<TokenId> stop_tokens_;
  Preview preview_;
  Ranks ranks_;
  Recorder recorder_;
  RunState state_;
  /// The constructor sets these five, as each becomes known.
  std::optional<StepPlan> steps_;
  std::optional<Schedule> schedule_;
  std::optional<Publisher> publisher_;
  std::optional<Watcher> watcher_;
  std::optional<LoadedModels> models_;
  /// Only for a driver that leads or follows the loop.
  std::unique_ptr<OpenLoop> requests_;
  Due due_;

  /// The step that this process began after.
  int64_t first_step_ = 0;
  std::vector<Backward> pending_;
  /// Of the last update, before clipping.
  double gradient_norm_ = 0;
  /// The last lines of metrics, of both kinds.
  Json latest_ = Json::object();
  /// The means of the steps that the next line of metrics will have, or that the last one had.
  Metrics recent_;
  LearningSignal learning_signal_;
};

}  // namespace burnish
