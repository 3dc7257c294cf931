#pragma once

#include <memory>

#include "model/loading/builder.h"

namespace burnish {

/// A model's last block: the final norm, if the family has one, and the heads. It also takes the balance loss of this
/// many routers, if any.
std::unique_ptr<Block> make_output_block(const DecoderConfig& config, ModelBuilder& builder, const Tuning& tuning,
                                         int64_t routers = 0);

}  // namespace burnish
