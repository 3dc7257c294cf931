#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/model_spec.h"
#include "io/formats/json.h"
#include "train/command.h"

namespace burnish {

/// What a result says of its training, so that later commands use it in the same way. docs/checkpoints.md has the
/// format.
struct ModelRecord {
  static constexpr const char* file_name = "burnish_model.json";

  /// Of an adapter's base; see `fingerprint_base`.
  std::string base_fingerprint;
  /// Whether its rows were chats. Unset when that is not known.
  std::optional<bool> trained_on_chats;
  /// Whether a reward model scores the last token even if that is its config's pad token.
  bool scores_pad = false;
  /// Those of the job's options that shape a prompt, and those that quantise the base.
  Json prompt_options = Json::object();
  Json quantization_options = Json::object();
  /// Of an adapter, which has no config to hold it.
  Json rope_scaling;

  /// None for a model that Burnish did not save.
  static std::optional<ModelRecord> of(const ModelFiles& model);
  [[nodiscard]] std::string text() const;

  void keep_options(const OptionTable& job);
};

/// Sets those of the options in `declare` that the model's record keeps, unless the command names them, and says so.
std::optional<ModelRecord> use_as_trained(const ModelFiles& model, const Invocation& call,
                                          const std::function<void(OptionTable&)>& declare);

/// A short hash of both ends of each of a model's tensors. It does not depend on how they are cut into files.
std::string fingerprint_base(const Path& folder);

/// The token that transformers passes over at the end of a reward model's input, and so Burnish does too.
/// `saves_config` is for a job that trains all weights, and can thus name a pad token that ends no row.
std::optional<int32_t> skipped_pad(const ModelFiles& model, bool saves_config);

}  // namespace burnish
