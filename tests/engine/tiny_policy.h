#pragma once

#include <string>

#include "engine/engine.h"
#include "objective/likelihood.h"
#include "support/files.h"
#include "support/tensors.h"

namespace burnish::testing {

/// One of the golden models, with or without its adapter.
struct TinyPolicy {
  explicit TinyPolicy(const std::string& family, bool with_adapter = false, const RuntimeOptions& runtime = {},
                      const std::optional<ExecutionPlan>& plan = std::nullopt)
      : policy(ModelSpec(files_of(family, with_adapter), &tuning), runtime, {.kind = Optimizer::Kind::sgd},
               RandomKey(0), plan) {}

  static ModelFiles files_of(const std::string& family, bool with_adapter) {
    const Path folder = golden_path("models") / family;
    return {.base = folder / "model", .adapter = with_adapter ? std::optional(folder / "adapter") : std::nullopt};
  }

  /// All gradients as one vector. They are cleared.
  Tensor take_gradients() {
    std::vector<Tensor> parts;
    for (const Parameter& parameter : policy.model().parameters) {
      if (!parameter.weight.trained()) continue;
      parts.push_back(policy.store().at(parameter.weight).gradient.materialize().cpu().clone());
    }
    policy.store().clear_gradients();
    return at::cat(parts);
  }

  Tensor gradients(const std::vector<Example>& examples, const EngineOptions& options = {},
                   int64_t free_bytes = 1 << 30) {
    Engine(policy, options, free_bytes)
        .forward_backward({pointers_to(examples)}, negative_log_likelihood(), RandomKey(3));
    return take_gradients();
  }

  TuningOptions tuning;
  Policy policy;
};

/// Random tokens, of which the last `targets` are targets.
inline Example random_example(uint64_t seed, int64_t length, int64_t targets) {
  Example example;
  for (int64_t i = 0; i < length; ++i) {
    example.tokens.push_back(static_cast<TokenId>(RandomKey(seed).bits(i) % 53));
    example.is_target.push_back(i >= length - targets ? 1 : 0);
  }
  return example;
}

/// Prompts of these lengths, for a model of any kind.
inline std::vector<Example> prompts_for(const Policy& policy, const std::vector<int64_t>& lengths) {
  std::vector<Example> prompts;
  for (const int64_t length : lengths) {
    Example& prompt = prompts.emplace_back(random_example(prompts.size(), length, 0));
    if (const auto& encoder = policy.config().encoder)
      prompt = {.tokens = {encoder->decoder_start}, .is_target = {0}, .side_input = {prompt.tokens}};
  }
  return prompts;
}

inline const std::vector<std::string> families = {"llama2", "llama3", "mistral", "qwen2", "qwen3",
                                                  "gpt2",   "gemma2", "olmo3",   "phi4"};

}  // namespace burnish::testing
