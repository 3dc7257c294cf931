#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

/// A Llama in which some layers have no RoPE.
DecoderConfig smollm3(const Json& written) {
  const Json json = with_defaults(written, {{"num_key_value_heads", 4},
                                            {"max_position_embeddings", 32'768},
                                            {"rope_theta", 2e6},
                                            {"tie_word_embeddings", true}});
  DecoderConfig config = llama(json);
  config.json = json;

  // Despite its name, the list has a 1 for each layer that has RoPE.
  const Json& listed = member(json, "no_rope_layers");
  const auto is_flag = [](const Json& flag) { return flag == 0 || flag == 1; };
  const bool is_sound =
      listed.is_array() && listed.size() >= config.layers.size() && std::all_of(listed.begin(), listed.end(), is_flag);
  if (!listed.is_null() && !is_sound) refuse(json, "no_rope_layers", "a 0 or a 1 for each layer");
  const int64_t interval = size_field(json, "no_rope_layer_interval", 4);
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    if (listed.is_null() ? (i + 1) % interval == 0 : listed[i] == 0) config.layers[i].attention().rope.reset();
  }

  const bool has_window = field(json, "use_sliding_window", false) && has(json, "sliding_window");
  read_windows(json, config, [&](int64_t layer) { return has_window && !config.layers[layer].attention().rope; });
  return config;
}

}  // namespace burnish::families
