#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/example.h"
#include "io/formats/json.h"
#include "model/layers/layer_config.h"
#include "ops/saved_format.h"

namespace burnish {

/// The modules of a family, as transformers names them, other than those within a layer.
struct ModuleNames {
  /// What a checkpoint of the bare model, without its head, leaves off every name.
  std::string trunk;
  std::string embedding;
  /// Other modules under whose names a checkpoint may have the same table.
  std::vector<std::string> embedding_copies;
  /// Only for learned positions.
  std::string positions;
  std::string layers;
  std::string final_norm;
  std::string head;
  /// A buffer that transformers adds to the logits and never trains. It must be zero.
  std::string head_bias;
  /// A reward model has this in place of the head.
  std::string score = "score";

  /// The endings of buffers that old checkpoints hold, and that are no weights.
  std::vector<std::string> buffers;
  /// What is adapted when no targets are named: as in PEFT, the modules that make queries and values.
  std::vector<std::string> usual_lora_targets;

  /// Starts of names, each with the one that published checkpoints have in its place.
  std::vector<std::pair<std::string, std::string>> published;
  /// The modules in the trunk that Burnish does not run, and saves as it found them.
  std::vector<std::string> towers;
};

/// What a model makes of its last hidden states: the next token's probabilities, or one number.
enum class Head { tokens, score };

/// What an encoder-decoder has beyond its decoder.
struct EncoderConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t feed_forward_width = 0;
  TokenId decoder_start = 0;
  /// It holds for both stacks.
  double activation_dropout = 0;
};

/// Gemma 4's per-layer embeddings: each layer gates an embedding of the token that is its own, and adds the result.
struct LayerEmbeddingConfig {
  int64_t vocabulary = 0;
  int64_t width = 0;
  Activation activation = Activation::gelu_tanh;
};

/// A transformer: a decoder alone, unless it has `encoder`. A family is a function from config.json to this.
struct DecoderConfig {
  ModuleNames names;
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t max_positions = 0;
  std::vector<LayerConfig> layers;
  std::optional<EncoderConfig> encoder;
  std::optional<LayerEmbeddingConfig> layer_embeddings;
  bool learned_positions = false;
  /// A centred norm has a bias too.
  NormSettings norm;
  /// Whether the layers' matrices are stored inputs by outputs.
  bool transposed = false;
  bool tied = false;
  /// See Embedding::fixed_row.
  std::optional<int64_t> fixed_embedding_row;
  double embedding_scale = 1;
  /// Whether transformers applies that after the embedding's module, and so to NEFTune's noise too.
  bool scales_after_embedding = false;
  /// A logit x becomes logit_scale * x, and then cap * tanh(x / cap) unless that cap is 0.
  double logit_scale = 1;
  double logit_soft_cap = 0;
  /// The weight of the routers' balance loss, unless the job gives another.
  double balance_weight = 0;
  double embedding_dropout = 0;
  double residual_dropout = 0;

  /// What the checkpoint has.
  int64_t saved_vocabulary = 0;
  Head saved_head = Head::tokens;
  /// The standard deviation of a new head's values.
  double initializer_range = 0.02;
  SavedFormat quantized;

  /// config.json as it was read. A family may spell out keys that readers would otherwise take differently.
  /// Of a multimodal model, this is the "text_config", and the whole is `outer_json`.
  Json json;
  Json outer_json;
  /// The class under which it is saved as a reward model, and whether transformers has that.
  std::string classifier;
  bool has_classifier = true;

  /// Throws InputError unless the model can read this sequence.
  void check_fits(const Example& example) const;
  /// How many positions it was made for, with any scaling of RoPE.
  [[nodiscard]] int64_t context_length() const;
  /// The same without that scaling.
  [[nodiscard]] int64_t original_context() const;
  /// The most tokens of a sequence; none when positions are not learned.
  [[nodiscard]] std::optional<int64_t> position_limit() const {
    return learned_positions ? std::optional(max_positions) : std::nullopt;
  }
  /// Under LongRoPE, the most tokens of a sequence that is not long.
  [[nodiscard]] std::optional<int64_t> short_context() const;
};

/// Reads config.json. An architecture or a feature that Burnish lacks is refused by name.
DecoderConfig read_config(const Path& folder, const Json& rope_scaling = {});
DecoderConfig parse_config(const Json& json);

/// The decoder's first token, if the folder has an encoder-decoder's config. Other configs are not checked.
std::optional<TokenId> decoder_start_in(const Path& folder);

/// The "pad_token_id" that transformers would find in this config.json. Nothing else of it is checked.
std::optional<TokenId> pad_token_in(const Json& json);

/// Has the config saved as that of a sequence classifier with one label.
void save_as_reward_model(DecoderConfig& config);

/// config.json for dense weights that are saved in `dtype`, in the spellings of both transformers 4 and 5.
Json config_to_save(const DecoderConfig& config, const std::string& dtype);
void write_config(const DecoderConfig& config, const std::string& dtype, const Path& folder);

/// A text that is the same for a config and for what `write_config` makes of it.
std::string canonical_text(const DecoderConfig& config);

}  // namespace burnish
