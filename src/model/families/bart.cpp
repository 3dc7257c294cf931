#include <cmath>

#include "core/error.h"
#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

DecoderConfig bart(const Json& written) {
  const Json json = with_defaults(written, {{"pad_token_id", 1}, {"decoder_start_token_id", 2}});
  if (!field(json, "tie_word_embeddings", true)) refuse(json, "tie_word_embeddings", "true");
  for (const char* key : {"encoder_layerdrop", "decoder_layerdrop"}) {
    if (is_set(json, key)) refuse(json, key, "0");
  }
  const int64_t width = size_field(json, "d_model");
  const int64_t heads = size_field(json, "decoder_attention_heads");
  const double dropout = rate_field(json, "dropout", 0.1);
  const auto decoder_start = field<int64_t>(json, "decoder_start_token_id");
  const AttentionConfig attention{.heads = heads,
                                  .kv_heads = heads,
                                  .head_width = width / heads,
                                  .dropout = rate_field(json, "attention_dropout", 0)};
  const MlpConfig mlp{.width = size_field(json, "decoder_ffn_dim"),
                      .activation = activation_field(json, "activation_function", "gelu"),
                      .gated = false};
  DecoderConfig config{.names = {.trunk = "model.",
                                 .embedding = "model.shared",
                                 .embedding_copies = {"model.encoder.embed_tokens", "model.decoder.embed_tokens"},
                                 .head = "lm_head",
                                 .head_bias = "final_logits_bias",
                                 .usual_lora_targets = {"q_proj", "v_proj"}},
                       .vocabulary = size_field(json, "vocab_size"),
                       .width = width,
                       .max_positions = size_field(json, "max_position_embeddings", 1024),
                       .layers = std::vector<LayerConfig>(depth_field(json, "decoder_layers"), {attention, mlp}),
                       .encoder = EncoderConfig{.layers = depth_field(json, "encoder_layers"),
                                                .heads = size_field(json, "encoder_attention_heads"),
                                                .feed_forward_width = size_field(json, "encoder_ffn_dim"),
                                                .decoder_start = static_cast<TokenId>(decoder_start),
                                                .activation_dropout = rate_field(json, "activation_dropout", 0)},
                       .learned_positions = true,
                       .norm = {.epsilon = 1e-5, .centred = true},
                       .tied = true,
                       .embedding_scale = field(json, "scale_embedding", false) ? std::sqrt(width) : 1,
                       .embedding_dropout = dropout,
                       .residual_dropout = dropout};
  require_multiple("d_model", width, "decoder_attention_heads", heads);
  require_multiple("d_model", width, "encoder_attention_heads", config.encoder->heads);
  if (decoder_start < 0 || decoder_start >= config.vocabulary) {
    refuse(json, "decoder_start_token_id", "an id of the vocabulary");
  }
  if (has(json, "pad_token_id")) config.fixed_embedding_row = field<int64_t>(json, "pad_token_id");
  return config;
}

}  // namespace burnish::families
