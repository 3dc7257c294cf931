#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "io/formats/json.h"
#include "model/config.h"
#include "model/families/rope_fields.h"

namespace burnish::families {

/// The config with a family's defaults for the keys that it lacks. A key that is null stays null.
Json with_defaults(Json json, const Json& defaults);

/// A count or a width: positive, and far below any overflow.
int64_t size_field(const Json& json, std::string_view key, std::optional<int64_t> fallback = std::nullopt);

/// The number of layers.
int64_t depth_field(const Json& json, std::string_view key);

/// A dropout rate.
double rate_field(const Json& json, std::string_view key, double fallback);

/// A factor or a cap.
double positive_field(const Json& json, std::string_view key, double fallback);

/// By transformers' name for it.
Activation activation_field(const Json& json, std::string_view key, const char* fallback);

/// For a family that has no other "hidden_act".
void require_silu(const Json& json);

/// The taps of a convolution.
int64_t taps_field(const Json& json, std::string_view key, int64_t fallback);

/// Which layers "layer_types" gives this type, the others being "full_attention". Without that list, `is_usual` says.
std::vector<bool> layers_of_type(const Json& json, const DecoderConfig& config, const std::string& type,
                                 const std::function<bool(int64_t layer)>& is_usual);

/// Gives "sliding_window" to the layers that "layer_types" names, or without that list to those that `usually_slides`.
void read_windows(const Json& json, DecoderConfig& config, const std::function<bool(int64_t layer)>& usually_slides);

/// Throws InputError unless the first size is a multiple of the second.
void require_multiple(std::string_view key, int64_t size, std::string_view unit_key, int64_t unit);

/// The config with its number of experts under both keys that transformers has had for it.
Json with_expert_count(Json json, int64_t fallback);

/// The settings that all families with experts spell alike, from such a config.
MixtureConfig read_mixture(const Json& json, int64_t usual_choices);
double read_balance_weight(const Json& json);

[[noreturn]] void refuse(const Json& json, std::string_view key, std::string_view supported);

}  // namespace burnish::families
