#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/files/files.h"
#include "io/formats/json.h"

namespace burnish {

constexpr const char* model_stem = "model";
constexpr const char* adapter_stem = "adapter_model";
/// A value head is saved beside its model, under the names that TRL and LLaMA-Factory give it.
constexpr const char* value_head_stem = "value_head";
/// In a checkpoint whose adapter is joined from two: the trained one by itself.
constexpr const char* top_adapter_stem = "top_adapter";
constexpr const char* state_stem = "optimizer";
constexpr const char* value_head_module = "v_head.summary";
constexpr const char* adapter_config_name = "adapter_config.json";

inline bool is_in_value_head(const std::string& weight) { return weight.starts_with(value_head_module); }

/// The local folders of a job's model.
struct ModelFiles {
  Path base;
  /// How a saved adapter refers to its base: by hub name, or by a path that holds from any working folder.
  std::string base_name;
  /// Of a base from the hub, when it is not the main branch.
  std::optional<std::string> base_revision;
  std::optional<Path> adapter;
  Path tokenizer;
  /// Otherwise the configs will do, as for a plan.
  bool needs_weights = true;
  /// Once a job has added tokens: the size of its tokenizer, to which the embedding and the head must grow.
  int64_t least_vocabulary = 0;
  /// What the job or the adapter adds to the config; see rope_scaling.h. Until the job has settled it, it may be the
  /// name of a kind.
  Json rope_scaling;
  /// Whether another tool saved a value head beside it, which is how LLaMA-Factory saves a reward model.
  bool has_foreign_value_head = false;
};

}  // namespace burnish
