#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/example.h"
#include "io/formats/json.h"
#include "model/layers/rope.h"
#include "ops/kernels/settings.h"

namespace burnish {

/// The modules of a family, as transformers names them. Those of a layer are relative to "`layers`.N".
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

  std::string attention_norm;
  /// Queries, keys and values, or one module for all three.
  std::vector<std::string> qkv;
  std::string query_norm;
  std::string key_norm;
  std::string attention_out;
  std::string feed_forward_norm;
  /// Only for SwiGLU.
  std::string gate;
  std::string up;
  std::string down;
  /// Only with experts: the module that holds them, and each one's gate, up and down. See ExpertNames.
  std::string mixture;
  std::array<std::string, 3> expert;

  /// The endings of buffers that old checkpoints hold, and that are no weights.
  std::vector<std::string> buffers;
  /// What PEFT adapts when no targets are named.
  std::vector<std::string> usual_lora_targets;
};

/// What a model makes of its last hidden states: the next token's probabilities, or one number.
enum class Head { tokens, score };

enum class Activation { swiglu, gelu, gelu_tanh };

struct AttentionConfig {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  bool qkv_bias = false;
  bool out_bias = false;
  bool qk_norm = false;
  double dropout = 0;
};

struct MixtureConfig {
  int64_t experts = 0;
  /// How many of them each token goes to.
  int64_t choices = 0;
  int64_t expert_width = 0;
  /// Whether the shares of a token's experts are scaled to add up to 1.
  bool renormalised = false;
  /// In training, the input is multiplied by uniform noise within this distance of 1.
  double jitter = 0;
  /// The weight of the balance loss, unless the job gives another.
  double balance_weight = 0;
};

/// What an encoder-decoder has beyond its decoder.
struct EncoderConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t feed_forward_width = 0;
  TokenId decoder_start = 0;
  /// These two hold for both stacks.
  double embedding_scale = 1;
  double activation_dropout = 0;
};

/// What may differ from layer to layer.
struct LayerConfig {
  double attention_scale = 1;
  Visibility visibility;
  /// Whether it has a mixture of experts for its feed-forward network.
  bool sparse = false;
};

/// A transformer: a decoder alone, unless it has `encoder`. A family is a function from config.json to this.
struct DecoderConfig {
  ModuleNames names;
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t feed_forward_width = 0;
  int64_t max_positions = 0;
  std::vector<LayerConfig> layers;
  AttentionConfig attention;
  MixtureConfig mixture;
  std::optional<EncoderConfig> encoder;
  /// Without it, positions are learned.
  std::optional<Rope> rope;
  /// A centred norm has a bias too.
  NormSettings norm;
  Activation activation = Activation::swiglu;
  bool feed_forward_bias = false;
  /// Whether the layers' matrices are stored inputs by outputs.
  bool transposed = false;
  bool tied = false;
  /// See Embedding::fixed_row.
  std::optional<int64_t> fixed_embedding_row;
  double embedding_dropout = 0;
  double residual_dropout = 0;

  /// What the checkpoint has.
  int64_t saved_vocabulary = 0;
  Head saved_head = Head::tokens;
  /// The standard deviation of a new head's values.
  double initializer_range = 0.02;
  /// Whether bitsandbytes saved the checkpoint in 4 bits.
  bool quantized = false;

  /// config.json as it was read. A family may spell out keys that readers would otherwise take differently.
  Json json;

  /// Throws InputError unless the model can read this sequence.
  void check_fits(const Example& example) const;
  /// How many positions it was made for, with any scaling of RoPE.
  [[nodiscard]] int64_t context_length() const;
  /// The most tokens of a sequence; none when positions are not learned.
  [[nodiscard]] std::optional<int64_t> position_limit() const {
    return rope ? std::nullopt : std::optional(max_positions);
  }
};

/// Reads config.json. An architecture or a feature that Burnish lacks is refused by name.
DecoderConfig read_config(const Path& folder);
DecoderConfig parse_config(const Json& json);

/// The decoder's first token, if the folder has an encoder-decoder's config. Other configs are not checked.
std::optional<TokenId> decoder_start_in(const Path& folder);

/// Has the config saved as that of a sequence classifier with one label.
void save_as_reward_model(DecoderConfig& config);

/// config.json for dense weights that are saved in `dtype`, in the spellings of both transformers 4 and 5.
Json config_to_save(const DecoderConfig& config, const std::string& dtype);
void write_config(const DecoderConfig& config, const std::string& dtype, const Path& folder);

/// A text that is the same for a config and for what `write_config` makes of it.
std::string canonical_text(const DecoderConfig& config);

}  // namespace burnish
