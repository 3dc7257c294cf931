#pragma once

#include <string>
#include <vector>

#include "model/builder.h"
#include "model/config.h"

namespace burnish {

/// The blocks of a decoder: its embedding, its layers, and its final norm with the head.
Model build_decoder(const DecoderConfig& config, const Tuning& tuning);

/// The last parts of the names of the layers' linear modules: what PEFT's "all-linear" stands for.
std::vector<std::string> linear_modules(const DecoderConfig& config);

}  // namespace burnish
