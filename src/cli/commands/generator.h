#pragma once

#include <optional>

#include "data/examples/prompts.h"
#include "engine/placement_options.h"
#include "sampler/sampler.h"
#include "train/command.h"
#include "train/model_options.h"
#include "train/stops.h"

namespace burnish {

/// The options and the model of a command that only samples.
class Generator {
 public:
  /// Declares the model's options, then the command's own through `declare_data`, then the rest.
  void declare(OptionTable& table, const std::function<void()>& declare_data);

  /// Finds and checks the model, and reads no weight. Has `form` prompt it as it was trained.
  void prepare(const Invocation& call, PromptForm& form);
  [[nodiscard]] const Formatter& formatter() const { return *formatter_; }
  /// Throws InputError unless the model can read it.
  void check_fits(const Example& prompt) const { config_.check_fits(prompt); }

  /// Makes room for prompts of up to this many tokens.
  void load(int64_t longest_prompt, const Invocation& call);
  std::vector<Completion> complete(Examples prompts, SamplerSettings settings);

  /// For a person to read.
  [[nodiscard]] std::string text_of(const Completion& completion) const;
  /// The assistant's turn that it makes.
  [[nodiscard]] Json message_of(const Completion& completion) const;
  /// The line that --json gives it.
  [[nodiscard]] std::string json_of(const Completion& completion) const;

 private:
  ModelOptions model_;
  RuntimeOptions runtime_;
  PlacementOptions placement_;
  FormatOptions format_;
  Sampling sampling_;
  StopOptions stops_;
  int64_t seed_ = 42;
  std::optional<bool> uses_template_;

  std::optional<ModelSpec> model_spec_;
  DecoderConfig config_;
  std::optional<Formatter> formatter_;
  std::optional<Policy> policy_;
  SamplerLimits limits_;
};

}  // namespace burnish
