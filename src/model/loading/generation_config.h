#pragma once

#include <span>
#include <vector>

#include "core/example.h"
#include "model/loading/files.h"

namespace burnish {

/// The tokens on which the model says it stops, and then `others`. Nothing else of generation_config.json is used:
/// a job's own options decide how it samples.
std::vector<TokenId> stop_tokens_of(const ModelFiles& files, std::span<const TokenId> others);

/// Writes the model's generation_config.json, made to stop on `others` too.
void save_generation_config(const ModelFiles& files, const Path& folder, std::span<const TokenId> others);

}  // namespace burnish
