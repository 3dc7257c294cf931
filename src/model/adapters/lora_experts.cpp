#include "model/adapters/lora_experts.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "model/adapters/lora_names.h"

namespace burnish {
namespace {

using lora_names::ends_in;
using lora_names::names_at;
using lora_names::selects;

bool is_target(const Json& lora, const std::string& module) { return selects(lora, "target_modules", module); }

bool targets_router(const Json& lora, const ExpertNames& names) {
  return is_target(lora, names.router()) || is_target(lora, names.fused_router());
}

int64_t targeted_experts(const Json& lora, const ExpertNames& names, ExpertPart part) {
  if (is_target(lora, names.fused_experts() + "." + names.ending(part))) return names.experts();
  int64_t count = 0;
  for (int64_t i = 0; i < names.experts(); ++i) count += is_target(lora, names.module(i, part)) ? 1 : 0;
  return count;
}

bool targets_all_experts(const Json& lora, const ExpertNames& names, ExpertPart part) {
  const int64_t count = targeted_experts(lora, names, part);
  if (count == 0 || count == names.experts()) return count > 0;
  throw InputError(fmt::format("lora_target_modules names {} in only {} of the {} experts of {}, but PEFT adapts all "
                               "of a layer's experts or none.",
                               names.ending(part), count, names.experts(), names.fused_experts()),
                   "Leave the experts' numbers out of the names.");
}

bool targets_gates_and_ups(const Json& lora, const ExpertNames& names) {
  const bool gates = targets_all_experts(lora, names, ExpertPart::gate);
  if (gates == targets_all_experts(lora, names, ExpertPart::up)) return gates;
  throw InputError(fmt::format("lora_target_modules names only one of the experts' {} and {}, but PEFT adapts them as "
                               "one matrix.",
                               names.ending(ExpertPart::gate), names.ending(ExpertPart::up)),
                   "Name both, or neither.");
}

/// What is left of "target_modules". A name that matches nothing at all stays, so that it is reported.
Json dense_targets(const Json& lora, const LinearModules& modules) {
  const auto reaches_mixtures = [&](const Json& targets) {
    return targets_mixtures({{"target_modules", targets}}, modules.mixtures);
  };
  Json kept = Json::array();
  // Of a pattern, PEFT would keep only the endings that it matches, and so adapt those in every layer.
  if (const Json& pattern = lora["target_modules"]; pattern.is_string()) {
    for (const std::string& module : modules.dense) {
      if (is_target(lora, module)) kept.push_back(module);
    }
    return kept.empty() && !reaches_mixtures(pattern) ? pattern : kept;
  }
  for (const std::string& name : names_at(lora, "target_modules")) {
    const bool is_dense = std::ranges::any_of(modules.dense, [&](const auto& module) { return ends_in(module, name); });
    if (is_dense || !reaches_mixtures(Json::array({name}))) kept.push_back(name);
  }
  return kept;
}

}  // namespace

void target_fused_experts(Json& lora, const LinearModules& modules) {
  std::vector<std::string> routers;
  std::vector<std::string> gates_and_ups;
  std::vector<std::string> downs;
  for (const ExpertNames& names : modules.mixtures) {
    if (targets_router(lora, names)) routers.push_back(names.fused_router() + ".weight");
    if (targets_gates_and_ups(lora, names)) gates_and_ups.push_back(names.fused_parameter(ExpertPart::gate));
    if (targets_all_experts(lora, names, ExpertPart::down)) downs.push_back(names.fused_parameter(ExpertPart::down));
  }
  lora["target_modules"] = dense_targets(lora, modules);

  const std::vector<std::string> named = names_at(lora, "target_parameters");
  std::set<std::string> parameters(named.begin(), named.end());
  for (const auto& kind : {routers, gates_and_ups, downs}) {
    if (kind.size() < modules.mixtures.size()) {
      parameters.insert(kind.begin(), kind.end());
    } else {
      parameters.insert(lora_names::parameter_ending(kind[0]));
    }
  }
  if (!parameters.empty()) lora["target_parameters"] = parameters;
  if (gates_and_ups.empty()) return;
  constexpr const char* pattern = R"(.*\.gate_up_proj)";
  const Json alpha = lora["lora_alpha"];
  lora["rank_pattern"][pattern] = 2 * field<int64_t>(lora, "r");
  lora["alpha_pattern"][pattern] =
      alpha.is_number_integer() ? Json(2 * alpha.get<int64_t>()) : Json(2 * alpha.get<double>());
}

bool targets_mixtures(const Json& lora, const std::vector<ExpertNames>& mixtures) {
  return is_set(lora, "target_parameters") || std::ranges::any_of(mixtures, [&](const ExpertNames& names) {
           const auto is_targeted = [&](ExpertPart part) { return targeted_experts(lora, names, part) > 0; };
           return targets_router(lora, names) || std::ranges::any_of(expert_parts, is_targeted);
         });
}

}  // namespace burnish
