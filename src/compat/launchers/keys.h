#pragma once

#include "compat/translator.h"

namespace burnish::compat {

/// The file that `accelerate config` writes.
KeyTable accelerate_keys();

/// The flags that TRL's command hands on to accelerate or torchrun.
KeyTable launch_flags();

/// DeepSpeed's own JSON.
KeyTable deepspeed_keys();

/// A key whose value is "cpu" or "none", for an offload option.
Key offload_device(std::string_view name, const std::string& option);

/// The fsdp_config of accelerate or of transformers, for FSDP 1 or 2.
KeyTable fsdp_keys();

/// accelerate's parallelism_config.
KeyTable parallelism_keys();

/// Under tensor, sequence and context parallelism alike, some ranks take the same rows. This sets context_parallel_size
/// to the product of their sizes in all configs, which keeps the global batch. `keys` has the key for each of the
/// three.
void share_rows(Translator& to, const std::map<std::string, std::string>& keys);

/// Turns FSDP on, on account of `key`. `words` are transformers' older settings, such as full_shard and offload.
void use_fsdp(Translator& to, const Option& key, const Words& words = {});

}  // namespace burnish::compat
