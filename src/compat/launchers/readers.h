#pragma once

#include "compat/launchers/keys.h"

namespace burnish {

// Each of these takes all of the keys, adds what they ask for to the translation, and throws InputError for the rest.

/// The file that `accelerate config` writes.
void read_accelerate(Keys keys, const Setting& source, Translation& translation);

/// DeepSpeed's own JSON.
void read_deepspeed(Keys keys, Translation& translation);

/// Turns "cpu" or "none" into the value of an offload option.
void read_offload_device(const std::optional<Setting>& key, const char* option, Translation& translation);

/// The fsdp_config of accelerate or of transformers, for FSDP 1 or 2. `source` is what asked for FSDP; its values may
/// be transformers' older words, such as full_shard and offload.
void read_fsdp(Keys keys, const Setting& source, Translation& translation);

}  // namespace burnish
