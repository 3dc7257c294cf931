#pragma once

#include <string>
#include <vector>

#include "io/formats/json.h"
#include "model/loading/expert_names.h"

namespace burnish {

/// What an adapter's targets may name.
struct LinearModules {
  /// The last parts of the names that PEFT's "all-linear" stands for.
  std::vector<std::string> endings;
  /// The full names of all modules with a matrix, other than routers and experts.
  std::vector<std::string> dense;
  std::vector<ExpertNames> mixtures;
  /// See ModuleNames.
  std::vector<std::string> towers;
};

/// Rewrites a new adapter's config as PEFT does on transformers 5, where routers and experts are no linear modules.
/// Those that "target_modules" names move to "target_parameters", and the gates and ups, which become one matrix, get
/// twice the rank and alpha. Throws InputError for a choice that the fused parameters cannot express.
void target_fused_experts(Json& lora, const LinearModules& modules);

/// Whether the config adapts any router or expert, as a module or as a parameter.
bool targets_mixtures(const Json& lora, const std::vector<ExpertNames>& mixtures);

}  // namespace burnish
