#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "data/replies/reply_reader.h"
#include "method/online/options.h"

namespace burnish {

/// Where an online job's trajectories come from: the sampler alone, with tools, or through the user's rollout_func.
/// Every rank calls it alike, and gets the same.
class RolloutMaker {
 public:
  /// Loads a rollout_func, and checks that the model can use the toolbox. That may be null. The job, the hosts and the
  /// toolbox must outlive it.
  RolloutMaker(OnlineOptions options, const Job& job, PythonHosts& hosts, Toolbox* toolbox);

  /// Keeps completions within the positions of a model that has to read them.
  void fit_into(const DecoderConfig& config);
  [[nodiscard]] const Sampling& sampling() const { return options_.sampling; }
  [[nodiscard]] const PromptForm& form() const { return options_.data.form; }

  /// The prompt of a row, which may also be a list of token ids. Throws InputError when it cannot be used.
  [[nodiscard]] Example prompt_of(const Json& row) const;

  /// `samples` for each prompt in turn. `longest` may lower the limit on a completion's tokens.
  [[nodiscard]] std::vector<Trajectory> sample(Executor& run, Examples prompts, size_t samples, RandomKey key,
                                               std::optional<int64_t> longest = {}) const;

  // To and from the fields of the Python package's Rollout.

  /// Throws InputError when the models cannot read it. Its own prompt_ids replace the prompt's tokens.
  [[nodiscard]] Trajectory trajectory_from(const Json& rollout, const Example& prompt, int64_t policy_version) const;
  [[nodiscard]] Json json_of(const Trajectory& trajectory, int64_t policy_version) const;
  /// Answers a request of python/burnish/_rollout.py. Within a rollout_func, that does not call it again.
  [[nodiscard]] Json answer(Executor& run, const Json& request, size_t usual_samples, RandomKey key,
                            bool is_nested) const;

  [[nodiscard]] std::string text_of(const Trajectory& trajectory) const;

 private:
  void check_fits(const Example& prompt) const;
  [[nodiscard]] std::vector<Trajectory> draw(Executor& run, Examples prompts, size_t samples, const Sampling& sampling,
                                             RandomKey key) const;
  [[nodiscard]] std::vector<Trajectory> draw_with_tools(Executor& run, Examples prompts, size_t samples,
                                                        const Sampling& sampling, RandomKey key) const;
  /// The prompt with what its environment says at the end of its last message.
  [[nodiscard]] Example observing(const Example& prompt, const std::string& observation) const;
  [[nodiscard]] std::vector<Trajectory> call_function(Executor& run, Examples prompts, size_t samples,
                                                      RandomKey key) const;
  /// Adds a branch, whose prompt is that of its example.
  void read_branch(const Json& branch, Trajectory& trajectory) const;

  OnlineOptions options_;
  const Job& job_;
  Toolbox* toolbox_;
  std::optional<ReplyReader> reader_;
  PythonHost* function_host_ = nullptr;
  /// Of the models that read the trajectories' tokens, the policy first.
  std::vector<DecoderConfig> readers_;
};

/// Calls `work` for each item of a list, with its number from 1, and says which one an InputError is about.
void for_items(const Json& items, std::string_view noun, const std::function<void(const Json&, int64_t)>& work);

}  // namespace burnish
