#pragma once

#include <optional>
#include <span>

#include "data/examples/prompts.h"
#include "engine/placement_options.h"
#include "sampler/rollouts.h"
#include "train/command.h"
#include "train/model_options.h"
#include "train/stops.h"

namespace burnish {

/// A model whose weights have not been read, with the way to prompt it.
struct PromptedModel {
  ModelSpec spec;
  Formatter formatter;
};

/// Finds and checks a model. Unless the command says otherwise, it is quantised and prompted as it was trained.
PromptedModel read_as_trained(const ModelOptions& model, RuntimeOptions& runtime, FormatOptions format,
                              PromptForm& form, const Invocation& call);
void declare_use_of_template(OptionTable& table, std::optional<bool>& asks_in_chat);

/// The options and the model of a command that only samples.
class Generator {
 public:
  /// With the defaults of the sampling's options.
  explicit Generator(Sampling sampling = {}) : sampling_(std::move(sampling)) {}
  /// Another adapter on the base of one that has been prepared.
  Generator(const Generator& base, const std::string& adapter, const Invocation& call, PromptForm& form);

  /// Declares the model's options, then the command's own through `declare_data`, then the rest.
  void declare(OptionTable& table, const std::function<void()>& declare_data);

  /// Finds and checks the model, and reads no weight. Has `form` prompt it as it was trained.
  void prepare(const Invocation& call, PromptForm& form);
  [[nodiscard]] const ModelOptions& model_options() const { return model_; }
  [[nodiscard]] const DecoderConfig& config() const { return config_; }
  [[nodiscard]] const Formatter& formatter() const { return *formatter_; }
  [[nodiscard]] const Sampling& sampling() const { return sampling_; }
  [[nodiscard]] RandomKey key() const { return RandomKey(seed_).with("sampling"); }

  /// Makes room for prompts of up to this many tokens. It also loads those other adapters, which share its base.
  void load(int64_t longest_prompt, const Invocation& call, std::span<Generator* const> adapters = {});
  [[nodiscard]] Policy& policy() { return *policy_; }
  [[nodiscard]] SamplerSettings settings();

  /// For a person to read.
  [[nodiscard]] std::string text_of(const Completion& completion) const;
  /// The assistant's turn that it makes.
  [[nodiscard]] Json message_of(const Completion& completion) const;
  /// Its fields in a line of --json.
  [[nodiscard]] Json json_of(const Completion& completion) const;

 private:
  void read_model(const Invocation& call, PromptForm& form);

  ModelOptions model_;
  RuntimeOptions runtime_;
  PlacementOptions placement_;
  /// As the command was given them. A model may add those of its training.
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
