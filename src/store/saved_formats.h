#pragma once

#include <optional>
#include <string>

#include "store/weight_source.h"

// Weights that were quantised before they were saved. Each format is read into a Quantized, and no value changes.

namespace burnish {

/// The tensor that has the codes of the weight `name`, if that is quantised.
std::string name_of_codes(const std::string& name, const SavedFormat& format);

/// Nothing for a weight that is dense or missing.
std::optional<WeightSource> find_packed(const TensorFiles& files, const std::string& name, const SavedFormat& format);

/// Of the codes, each rank of the group gets only its own run. Throws InputError for parts that do not fit the spec.
PackedWeight read_saved_codes(const WeightSource& source, const WeightSpec& spec, const Group& group);

/// The size of what that reads, in any format but bitsandbytes', whose blocks the config does not give.
int64_t packed_bytes(const SavedFormat& format, const WeightSpec& spec);

}  // namespace burnish
