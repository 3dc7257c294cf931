#pragma once

#include <span>
#include <vector>

#include "engine/model_spec.h"

namespace burnish {

/// Those of the `used` control tokens that the model has never learnt. Base models reserve such tokens for chats. Their
/// embedding is next to nothing, or their row of the head is all but that of another control token, since pretraining
/// moves the rows of all tokens that never occur alike. `reserved` lists all control tokens and spare rows.
///
/// Tuning moves such rows only a little: in SmolLM2, from a cosine of 1.000 to 0.99. So the test is stricter for a
/// model that `stops_after_turns` already.
std::vector<TokenId> untrained_among(std::span<const TokenId> used, std::span<const TokenId> reserved,
                                     const ModelSpec& model_spec, bool stops_after_turns);

}  // namespace burnish
