#pragma once

#include "engine/policy.h"
#include "train/command.h"

namespace burnish {

/// Checks the quantisation options against the model, and reports those that have no effect. Returns what to apply,
/// which is nothing for a checkpoint that is quantised already.
Quantization settle_quantization(const Quantization& asked, const ModelSpec& model_spec, const Invocation& call);

}  // namespace burnish
