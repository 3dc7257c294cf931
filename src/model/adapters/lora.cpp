#include "model/adapters/lora.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "model/adapters/lora_names.h"
#include "model/families/fields.h"

namespace burnish {
namespace {

using lora_names::ends_in;
using lora_names::lies_in;
using lora_names::matches_pattern;
using lora_names::names_at;
using lora_names::selects;

/// Keys that are honoured, checked in `check_features`, or have no bearing on a trained adapter. Any other that is set
/// turns on something that Burnish lacks, so variants newer than this list are refused too.
constexpr std::array<std::string_view, 27> understood_keys = {"alpha_pattern",
                                                              "auto_mapping",
                                                              "base_model_name_or_path",
                                                              "bias",
                                                              "eva_config",
                                                              "exclude_modules",
                                                              "fan_in_fan_out",
                                                              "inference_mode",
                                                              "init_lora_weights",
                                                              "layers_pattern",
                                                              "layers_to_transform",
                                                              "lora_alpha",
                                                              "lora_dropout",
                                                              "megatron_core",
                                                              "modules_to_save",
                                                              "peft_type",
                                                              "peft_version",
                                                              "qalora_group_size",
                                                              "r",
                                                              "rank_pattern",
                                                              "revision",
                                                              "target_modules",
                                                              "target_parameters",
                                                              "task_type",
                                                              LoraConfig::tokens_key,
                                                              "use_dora",
                                                              "use_rslora"};

void check_features(const Json& json) {
  const auto only = [&](const char* key, std::initializer_list<Json> allowed) {
    if (!has(json, key) || std::ranges::count(allowed, json[key]) > 0) return;
    throw InputError(fmt::format("{} is {}, which Burnish does not support.", in_quotes(key), describe(json[key])),
                     "Merge the adapter into its base model with PEFT, and use the result.");
  };
  only("peft_type", {"LORA"});
  only("task_type", {"CAUSAL_LM", "SEQ_CLS", "SEQ_2_SEQ_LM"});
  only("bias", {"none"});
  // The other initialisations change the base weights too.
  only("init_lora_weights", {true, false, "gaussian", "eva", "orthogonal"});
  for (const auto& [key, value] : json.items()) {
    if (is_set(json, key) && std::ranges::count(understood_keys, key) == 0) only(key.c_str(), {});
  }
}

/// The first part of the name that is a number, since a later one is an expert's. Empty outside the layers.
std::string layer_of(const std::string& module) {
  for (size_t begin = 0, end = 0; (end = module.find('.', begin)) != std::string::npos; begin = end + 1) {
    if (module.find_first_not_of("0123456789", begin) == end) return module.substr(begin, end - begin);
  }
  return "";
}

bool in_chosen_layers(const Json& json, const std::string& module) {
  if (!has(json, "layers_to_transform") || json["layers_to_transform"].empty()) return true;
  const Json& layers = json["layers_to_transform"];
  return std::ranges::count(names_at(json, "target_modules"), module) > 0 ||
         std::any_of(layers.begin(), layers.end(), [&](const Json& layer) { return layer.dump() == layer_of(module); });
}

/// PEFT declares an integer.
Json as_alpha(double alpha) {
  return alpha == std::trunc(alpha) && alpha < 1e15 ? Json(static_cast<int64_t>(alpha)) : Json(alpha);
}

/// The object and the key that hold a module's rank or alpha.
std::pair<const Json&, std::string> setting_for(const Json& json, const char* patterns, const char* key,
                                                const std::string& module) {
  if (has(json, patterns) && json[patterns].is_object()) {
    for (const auto& [pattern, value] : json[patterns].items()) {
      if (matches_pattern(module, "(.*\\.)?(" + pattern + ")")) return {json[patterns], pattern};
    }
  }
  return {json, key};
}

}  // namespace

void LoraOptions::declare(OptionTable& table) {
  table.option("lora_r", rank, "Width of the low-rank update.").alias("lora_rank", "peft_lora_r").at_least(1);
  table.option("lora_alpha", alpha, "The update is scaled by lora_alpha / lora_r.").alias("peft_lora_alpha").above(0);
  table.option("lora_dropout", dropout, "Dropout on the adapter's input.").at_least(0).below(1);
  table
      .option("lora_target_modules", targets,
              "Modules to adapt: endings of their names, one regular expression, or all-linear. Without it, the "
              "query and value projections.")
      .alias("target_modules");
  table.option("lora_target_parameters", parameters, "Routers and fused experts to adapt, as mlp.experts.down_proj.");
  table.option("lora_modules_to_save", modules_to_save, "Modules to train whole, and to save with the adapter.")
      .alias("modules_to_save");
  table.option("use_rslora", rank_stabilised, "Scale by lora_alpha / sqrt(lora_r) instead.");
  table.option("use_dora", decomposed, "DoRA: also train the length of each row of the adapted matrices.");
  table
      .option("init_lora_weights", start,
              "How the adapter starts: true, gaussian, pissa, or pissa_niter_N for a quick PiSSA in N rounds.")
      .or_bare();
  table.option("create_new_adapter", goes_on_top,
               "Keep the model's adapter frozen, and train a new one on top. The result holds both.");
  table
      .option("trainable_token_indices", tokens,
              "Tokens whose rows of the embedding, and of a head that is tied to it, the adapter trains too.")
      .at_least(0);
}

LoraConfig::LoraConfig(const LoraOptions& options, const std::vector<std::string>& usual_targets,
                       const LinearModules& modules, bool transposed) {
  std::vector<std::string> names;
  for (const std::string& target :
       options.targets.empty() && options.parameters.empty() ? usual_targets : options.targets) {
    if (target == "all-linear") {
      names.insert(names.end(), modules.endings.begin(), modules.endings.end());
    } else {
      names.push_back(target);
    }
  }
  const bool is_pattern = names.size() == 1 && names[0].find_first_of("*+?|([\\^$") != std::string::npos;
  json_ = {{"peft_type", "LORA"},
           {"task_type", "CAUSAL_LM"},
           {"r", options.rank},
           {"lora_alpha", as_alpha(options.alpha)},
           {"lora_dropout", options.dropout},
           {"use_rslora", options.rank_stabilised},
           {"target_modules", is_pattern ? Json(names[0]) : Json(std::set(names.begin(), names.end()))},
           {"modules_to_save", options.modules_to_save.empty() ? Json() : Json(options.modules_to_save)},
           {"fan_in_fan_out", transposed},
           {"bias", "none"},
           {start_key, as_boolean(options.start) == true ? Json(true) : Json(options.start)},
           {"inference_mode", true}};
  if (json_[start_key] != true && !starts_gaussian() && !pissa_rounds()) {
    throw InputError(fmt::format("{} is {}, which Burnish does not support.", start_key, in_quotes(options.start)),
                     "Choose from: true, gaussian, pissa, or pissa_niter_N with N up to 999.");
  }
  if (options.decomposed) json_["use_dora"] = true;
  if (!options.parameters.empty()) json_["target_parameters"] = options.parameters;
  for (const double token : options.tokens) {
    if (token != std::trunc(token) || std::ranges::count(options.tokens, token) > 1) {
      throw InputError(fmt::format("{} has {}, which is no token or is there twice.", tokens_key, token),
                       "Give each token's id once.");
    }
    json_[tokens_key].push_back(static_cast<int64_t>(token));
  }
  // A tower has modules with the same endings, for which PEFT would look in the file.
  if (!modules.towers.empty()) json_["exclude_modules"] = fmt::format(".*({}).*", fmt::join(modules.towers, "|"));
  if (!modules.mixtures.empty()) target_fused_experts(json_, modules);
  adapts_mixtures_ = targets_mixtures(json_, modules.mixtures);
  refuse_variant_on_mixtures();
}

LoraConfig LoraConfig::read(const Path& folder, const LinearModules& modules) {
  const Path path = folder / adapter_config_name;
  LoraConfig config(families::with_defaults(read_json_object(path), {{"r", 8}, {"lora_alpha", 8}}));
  if (config.json_["target_modules"] == "all-linear") config.json_["target_modules"] = modules.endings;
  try {
    check_features(config.json_);
    config.adapts_mixtures_ = targets_mixtures(config.json_, modules.mixtures);
    config.refuse_variant_on_mixtures();
  } catch (const InputError& error) {
    throw error.at(path.string());
  }
  return config;
}

void LoraConfig::refuse_variant_on_mixtures() const {
  if (!adapts_mixtures_ || variant() == nullptr) return;
  throw InputError(fmt::format("{} does not go with an adapter on routers or experts.", variant()),
                   "Name only other layers in lora_target_modules, such as q_proj and v_proj, or use plain LoRA.");
}

void LoraConfig::put_on(const LoraConfig& earlier) {
  constexpr const char* merge_it = "Fold the earlier one into its base with `burnish merge`, and train on the result.";
  if (is_decomposed() || pissa_rounds() || earlier.is_decomposed() || earlier.adapts_mixtures_) {
    throw InputError(fmt::format("create_new_adapter cannot join two adapters with {}.", earlier.adapts_mixtures_
                                                                                             ? "routers or experts"
                                                                                         : pissa_rounds() ? "PiSSA"
                                                                                                          : "DoRA"),
                     merge_it);
  }
  for (const char* key : {"modules_to_save", tokens_key}) {
    if (is_set(json_, key))
      throw InputError(fmt::format("under create_new_adapter, {} are those of the earlier adapter.", key), merge_it);
    if (is_set(earlier.json_, key)) json_[key] = earlier.json_[key];
  }
  if (has(earlier.json_, "task_type")) json_["task_type"] = earlier.json_["task_type"];
  is_on_top_ = true;
  refuse_variant_on_mixtures();
}

LoraConfig LoraConfig::joined(int64_t rank, const std::vector<std::string>& modules) const {
  Json json = json_;
  const double alpha = scale() * static_cast<double>(rank);
  json.update({{"r", rank}, {"lora_alpha", as_alpha(alpha)}, {"use_rslora", false}, {start_key, true}});
  if (!modules.empty()) json["target_modules"] = modules;
  return LoraConfig(std::move(json));
}

std::optional<int64_t> LoraConfig::pissa_rounds() const {
  const Json start = json_.value(start_key, Json());
  if (start == "pissa") return exact_svd;
  if (!start.is_string() || !matches_pattern(start.get<std::string>(), "pissa_niter_[0-9]{1,3}")) return std::nullopt;
  return std::stoll(start.get<std::string>().substr(std::string_view("pissa_niter_").size()));
}

const char* LoraConfig::variant() const {
  return is_decomposed() ? "use_dora" : pissa_rounds() ? "PiSSA" : is_on_top_ ? "create_new_adapter" : nullptr;
}

bool LoraConfig::holds_score(const std::string& module) const {
  return json_.value("task_type", Json()) == "SEQ_CLS" || trains_whole(module);
}

void LoraConfig::set_task(const char* task_type) { json_["task_type"] = task_type; }

void LoraConfig::add_score(const std::string& module) {
  set_task("SEQ_CLS");
  json_.erase("auto_mapping");
  if (!trains_whole(module)) json_["modules_to_save"].push_back(module);
}

void LoraConfig::write(const Path& folder, const ModelFiles& base) const {
  Json json = json_;
  json["base_model_name_or_path"] = base.base_name;
  json["revision"] = base.base_revision ? Json(*base.base_revision) : Json();
  if (saved_without_dropout()) json["lora_dropout"] = 0.0;
  write_json(folder / adapter_config_name, json);
}

bool LoraConfig::saved_without_dropout() const { return adapts_mixtures_ && is_set(json_, "lora_dropout"); }

std::optional<LoraShape> LoraConfig::shape_for(const std::string& module) const {
  if (!selects(json_, "target_modules", module) || selects(json_, "exclude_modules", module) ||
      !in_chosen_layers(json_, module) || trains_whole(module)) {
    return std::nullopt;
  }
  return shape_of(module);
}

std::optional<LoraShape> LoraConfig::shape_for_parameter(const std::string& parameter) const {
  const auto names_it = [&](const std::string& name) { return ends_in(parameter, name); };
  if (std::ranges::none_of(names_at(json_, "target_parameters"), names_it)) return std::nullopt;
  return shape_of(parameter);
}

LoraShape LoraConfig::shape_of(const std::string& target) const {
  const auto [ranks, rank_key] = setting_for(json_, "rank_pattern", "r", target);
  const auto [alphas, alpha_key] = setting_for(json_, "alpha_pattern", "lora_alpha", target);
  const int64_t rank = families::size_field(ranks, rank_key);
  const double divisor = field(json_, "use_rslora", false) ? std::sqrt(rank) : static_cast<double>(rank);
  return LoraShape{.rank = rank,
                   .scale = field<double>(alphas, alpha_key) / divisor,
                   .dropout = families::rate_field(json_, "lora_dropout", 0)};
}

bool LoraConfig::trains_whole(const std::string& module) const {
  return std::ranges::any_of(names_at(json_, "modules_to_save"),
                             [&](const auto& name) { return lies_in(module, name); });
}

std::vector<int64_t> LoraConfig::tokens_of(const std::string& module, bool is_embedding) const {
  // A bare list is the embedding's.
  const Json given = json_.value(tokens_key, Json());
  Json list = given.is_object() || !is_embedding ? Json() : given;
  if (given.is_object()) {
    for (const auto& [name, tokens] : given.items()) list = ends_in(module, name) ? tokens : list;
  }
  std::vector<int64_t> tokens;
  for (const Json& token : list) {
    constexpr int64_t most = 1 << 24;
    if (!token.is_number_integer() || token < 0 || token >= most ||
        std::ranges::count(tokens, token.get<int64_t>()) > 0)
      throw InputError(fmt::format("{} has {}, which is no token or is there twice.", tokens_key, describe(token)),
                       "Correct the adapter's config.");
    tokens.push_back(token.get<int64_t>());
  }
  return tokens;
}

void LoraConfig::add_tokens(const std::string& module, const std::vector<int64_t>& tokens) {
  json_[tokens_key][module.substr(module.rfind('.') + 1)] = tokens;
}

void LoraConfig::drop_tokens(const std::string& head) {
  const Json given = json_.value(tokens_key, Json());
  if (!given.is_object()) return;
  for (const auto& [name, tokens] : given.items()) {
    if (ends_in(head, name)) json_[tokens_key].erase(name);
  }
  if (json_[tokens_key].empty()) json_.erase(tokens_key);
}

void LoraConfig::check_names(const std::vector<std::string>& adaptable, const std::vector<std::string>& all,
                             bool has_parameters) const {
  const char* const others =
      has_parameters ? " Routers and fused experts go in --lora_target_parameters, as experts.down_proj." : "";
  const auto check = [&](const char* option, const std::string& name, const std::vector<std::string>& modules,
                         bool (*matches)(const std::string&, const std::string&)) {
    if (std::ranges::any_of(modules, [&](const auto& module) { return matches(module, name); })) return;
    std::set<std::string> endings;
    for (const std::string& module : modules) endings.insert(module.substr(module.rfind('.') + 1));
    throw InputError(fmt::format("{} has {}, which matches no module of this model.", option, in_quotes(name)),
                     fmt::format("Choose from: {}.{}", fmt::join(endings, ", "), others));
  };
  if (const Json& targets = json_["target_modules"]; targets.is_string()) {
    check("lora_target_modules", targets.get<std::string>(), adaptable, matches_pattern);
  } else {
    for (const auto& name : names_at(json_, "target_modules")) check("lora_target_modules", name, adaptable, ends_in);
  }
  // Those of an earlier adapter are PEFT's, which adds names that no model here has.
  if (is_on_top_) return;
  for (const auto& name : names_at(json_, "modules_to_save")) check("lora_modules_to_save", name, all, lies_in);
}

void LoraConfig::check_parameters(const std::vector<std::string>& adaptable) const {
  const auto endings_of = [](const std::vector<std::string>& names) {
    std::set<std::string> endings;
    for (const std::string& name : names) endings.insert(lora_names::parameter_ending(name));
    return endings;
  };
  for (const std::string& name : names_at(json_, "target_parameters")) {
    if (std::ranges::any_of(adaptable, [&](const auto& parameter) { return ends_in(parameter, name); })) continue;
    throw InputError(
        fmt::format("the target parameter {} belongs to no router or experts of this model.", in_quotes(name)),
        adaptable.empty() ? "This model has no experts. Name its linear layers as target modules."
                          : fmt::format("Choose from: {}.", fmt::join(endings_of(adaptable), ", ")));
  }
}

}  // namespace burnish
