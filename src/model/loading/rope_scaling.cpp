#include "model/loading/rope_scaling.h"

#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "model/families/fields.h"

namespace burnish {
namespace {

constexpr const char* original_key = "original_max_position_embeddings";

/// Beside the kind and the factor.
const std::set<std::string>& settings_of(const std::string& kind) {
  static const std::map<std::string, std::set<std::string>> kinds = {
      {"linear", {}},
      {"llama3", {original_key, "low_freq_factor", "high_freq_factor"}},
      {"yarn", {original_key, "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate"}}};
  if (const auto found = kinds.find(kind); found != kinds.end()) return found->second;
  throw InputError(fmt::format("rope_scaling is of the kind {}, which a job cannot set.", in_quotes(kind)),
                   "Use linear, yarn or llama3.");
}

std::string kind_in(const Json& settings) {
  return field(settings, "rope_type", field<std::string>(settings, "type", "default"));
}

void check_scaling(const Json& scaling) {
  if (!scaling.is_object()) {
    throw InputError(fmt::format("rope_scaling is {}, but nothing here tells the factor.", describe(scaling)),
                     R"(Give all of it, as in --rope_scaling '{"rope_type": "yarn", "factor": 4}'.)");
  }
  const std::string kind = kind_in(scaling);
  if (kind == "default" || field(scaling, "type", kind) != kind)
    throw InputError("rope_scaling must name one kind.", R"(Give "rope_type" as linear, yarn or llama3.)");
  const std::set<std::string>& settings = settings_of(kind);
  for (const auto& [key, value] : scaling.items()) {
    if (key == "rope_type" || key == "type") continue;
    if (key != "factor" && !settings.contains(key))
      throw InputError(fmt::format("rope_scaling has {}, which is no setting of {}.", in_quotes(key), kind),
                       "Remove it.");
    if (key == "truncate" ? value.is_boolean() : value.is_number() && value > 0) continue;
    throw InputError(fmt::format("the {} of rope_scaling is {}, but must be {}.", in_quotes(key), describe(value),
                                 key == "truncate" ? "true or false" : "a number above 0"),
                     "Correct it.");
  }
  if (const double factor = field(scaling, "factor", 0.0); factor < 1 || factor > 1e6)
    throw InputError("rope_scaling needs a \"factor\" from 1 to a million.",
                     "Give the number by which the context grows.");
}

}  // namespace

Json rope_scaling_to_reach(const std::string& kind, int64_t length, int64_t positions) {
  settings_of(kind);
  if (length <= positions) return {};
  return {{"rope_type", kind}, {"factor", std::ceil(static_cast<double>(length) / static_cast<double>(positions))}};
}

Json with_rope_scaling(Json config, const Json& scaling) {
  check_scaling(scaling);
  const DecoderConfig model = parse_config(config);
  if (model.learned_positions) throw InputError("the model has no RoPE to scale.", "Remove rope_scaling.");
  // Its saved form has every default spelled out. A family with RoPE by layer type scales the layers without a window.
  const Json saved = config_to_save(model, "");
  const Json& spelled = model.outer_json.is_null() ? saved : saved["text_config"];
  const std::string kind = kind_in(scaling);
  if (kind == "yarn" && spelled["model_type"] == "phi3")
    throw InputError("rope_scaling is yarn, which a Phi's config takes for LongRoPE.", "Use linear or llama3.");
  // Gemma 4's layers without a window have a kind of RoPE that is not scaled.
  Json merged =
      spelled.contains("rope_scaling") ? spelled["rope_scaling"] : spelled["rope_parameters"]["full_attention"];
  if (!merged.is_null() && kind_in(merged) != kind) {
    throw InputError(
        fmt::format("rope_scaling is {}, but the model's RoPE is already scaled as {}.", kind, kind_in(merged)),
        "Remove rope_scaling, or use that kind.");
  }
  // What else a family keeps there, such as Qwen3.5's "mrope_section", must stay.
  if (merged.is_null() && !has(spelled["rope_parameters"], "sliding_attention")) {
    merged = spelled["rope_parameters"];
    for (const char* key : {"rope_theta", "partial_rotary_factor", "type"}) merged.erase(key);
  }
  merged.update(scaling);
  merged["rope_type"] = kind;
  merged["factor"] = field<double>(scaling, "factor");
  if (kind == "llama3") {
    merged = families::with_defaults(merged, {{"low_freq_factor", 1.0}, {"high_freq_factor", 4.0}});
    if (merged["low_freq_factor"] >= merged["high_freq_factor"])
      throw InputError("the \"low_freq_factor\" of rope_scaling is not below its \"high_freq_factor\".", "Swap them.");
  }

  Json& text = model.outer_json.is_null() ? config : config["text_config"];
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (has(spelled, key)) text[key] = spelled[key];
  }
  // See DecoderConfig::original_context.
  if (kind != "linear" || has(spelled["rope_parameters"], "sliding_attention")) {
    const auto original = field(merged, original_key, model.original_context());
    if (kind != "linear") merged[original_key] = original;
    text["max_position_embeddings"] = std::llround(static_cast<double>(original) * field<double>(merged, "factor"));
  }
  text["rope_scaling"] = merged;
  return config;
}

}  // namespace burnish
