#pragma once

#include "model/config.h"
#include "model/loading/builder.h"

namespace burnish {

/// The blocks of a decoder: its embedding, its layers, and its final norm with the head.
Model build_decoder(const DecoderConfig& config, const Tuning& tuning);

LinearModules linear_modules(const DecoderConfig& config);

}  // namespace burnish
