#include "method/online/generation_kwargs.h"

#include <cmath>

#include <fmt/format.h>

namespace burnish {
namespace {

Setting setting_of(const std::string& name, const Json& value) {
  Setting setting{.name = name, .is_null = value.is_null(), .place = "generation_kwargs"};
  // A single value is its own only item.
  for (const Json& item : value) setting.values.push_back(item.is_string() ? item.get<std::string>() : to_line(item));
  return setting;
}

/// vLLM's are as {"7": 2.5}, and transformers' as [[[7], 2.5]].
void add_biases(const std::string& name, const Json& given, Sampling& sampling) {
  for (const auto& [key, item] : given.items()) {
    const bool is_pair = item.is_array() && item.size() == 2 && item[0].is_array() && item[0].size() == 1;
    const Json token = is_pair ? item[0][0] : given.is_object() ? Json::parse(key, nullptr, false) : Json();
    const Json& bias = is_pair ? item[1] : item;
    if (!token.is_number_unsigned() || token > 1 << 30 || !bias.is_number())
      throw InputError(fmt::format("generation_kwargs: {} must give a number to each of some single tokens.", name));
    sampling.logit_bias[token.get<TokenId>()] = bias.get<float>();
  }
}

}  // namespace

void apply_generation_kwargs(const std::string& json, Sampling& sampling, StopOptions& stops) {
  if (json.empty()) return;
  const Json given = parse_json(json, "generation_kwargs");
  if (!given.is_object()) throw InputError("generation_kwargs is not an object.", R"(Write it like {"top_k": 50}.)");

  OptionTable table;
  std::vector<double> ends;
  std::vector<double> suppressed;
  table.option("max_new_tokens", sampling.max_new_tokens, "").alias("max_tokens").at_least(1).at_most(1 << 24);
  table.option("temperature", sampling.temperature, "").above(0);
  table.option("presence_penalty", sampling.presence_penalty, "").at_least(-2).at_most(2);
  table.option("frequency_penalty", sampling.frequency_penalty, "").at_least(-2).at_most(2);
  table.option("eos_token_id", ends, "").at_least(0);
  table.option("suppress_tokens", suppressed, "").at_least(0).below(1 << 30);
  sampling.declare(table);
  stops.declare(table);
  // They change no token.
  for (const char* name : {"use_cache", "cache_implementation", "disable_compile", "pad_token_id", "bos_token_id"})
    table.without_effect(name);
  table.refuse("do_sample", {"true"}, "Rollouts must be drawn at random.");
  for (const char* name : {"num_beams", "num_return_sequences", "n"}) table.refuse(name, {"1"}, "Use num_generations.");

  for (const auto& [name, value] : given.items()) {
    if (name == "sequence_bias" || name == "logit_bias") {
      add_biases(name, value, sampling);
      continue;
    }
    // vLLM turns top_k off with -1.
    table.apply(
        setting_of(name == "min_tokens" ? "min_new_tokens" : name, name == "top_k" && value == -1 ? Json(0) : value));
  }
  stops.token_ids.insert(stops.token_ids.end(), ends.begin(), ends.end());
  for (const double token : suppressed) sampling.logit_bias[static_cast<TokenId>(token)] = -INFINITY;
}

}  // namespace burnish
