#pragma once

#include "model/loading/builder.h"

namespace burnish {

/// The blocks of BART (Lewis et al., 2019): an embedding and layers for the source, the same for the decoder, and the
/// head. Each branch has its norm after it.
Model build_encoder_decoder(const DecoderConfig& config, const Tuning& tuning);

LinearModules encoder_decoder_modules(const DecoderConfig& config);

}  // namespace burnish
