#pragma once

#include <deque>
#include <set>

#include "core/os/signals.h"
#include "train/method.h"

namespace burnish {

/// Settles the options of a job whose rows, and whose end, the user's own loop brings.
void settle_open_loop(const Invocation& call, TrainingOptions& options);

/// Answers the Python package: a Trainer that leads the loop, or a callback while the job's own loop waits. Every rank
/// calls it alike. A request that is wrong gets an error for its answer, and changes nothing.
class OpenLoop {
 public:
  OpenLoop(Trainer& trainer, Method& method, const Job& job);
  virtual ~OpenLoop() = default;

  /// Until the driver closes it. It then saves the result.
  void run();
  /// Tells the driver of an event, and answers it until it says to go on. Returns what it said with that, or null if it
  /// has gone.
  Json pause(const Json& event);

 protected:
  virtual Json answer_to(const Json& request);
  /// Is called while no request has come. Returns whether it has more to do at once.
  virtual bool work_meanwhile() { return false; }
  /// Ends that work.
  virtual void close() {}

  /// The examples of a request's "rows", in their order. The line of each is the number of its row.
  [[nodiscard]] virtual std::vector<Example> examples_in(const Json& request) const;
  /// How a loss of the user's own runs them.
  [[nodiscard]] virtual Batch batch_of(Examples examples) const;
  /// It is told how many calls there have been since the last step.
  virtual Json generate(const Json& request, int64_t earlier_calls);
  /// The method's own loss on the request's rows, without its update.
  virtual StepResult differentiate(Examples examples);

  /// Throws InputError when the job has no step left.
  void require_step() const;
  [[nodiscard]] bool is_at_end() const;
  [[nodiscard]] bool has_gradients() const { return !examples_.empty(); }
  /// What a step returns.
  Json end_step(Json metrics);

  Trainer& trainer_;
  const Job& job_;
  Group ranks_;

 private:
  /// Returns the first request that has the key `last`. Without `signals`, it also returns when the driver has gone.
  Json serve(Json answer, const char* last, const DeferredSignals* signals);
  Json next_request(const DeferredSignals* signals);

  Json forward(const Json& request);
  Json forward_backward(const Json& request);
  /// The gradient of a loss of the user's own, from its slopes in the scores.
  StepResult follow_slopes(Examples examples, const Json& request);
  Json update();
  Json evaluate(const Json& request);
  Json log(const Metrics& metrics);
  Json save(const std::string& folder);
  [[nodiscard]] Score kind_of_score() const;

  Method& method_;
  /// Of the calls of `forward_backward` since the last update, which may have to repeat them.
  std::deque<std::vector<Example>> examples_;
  MeanMetrics metrics_;
  int64_t tokens_ = 0;
  /// Of `generate`, since the last step.
  int64_t draws_ = 0;
  Json last_step_ = Json::object();
  std::set<std::string> saved_;
};

}  // namespace burnish
