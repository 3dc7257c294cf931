#pragma once

#include "engine/devices.h"
#include "train/command.h"

namespace burnish {

/// Starts a command's device, and reports the options that are for another.
inline void start_device(RuntimeOptions& runtime, const Invocation& call) {
  start_device(runtime, call.world, call.warner());
  if (!runtime.device().is_cuda())
    call.warn_without_effect({"gpu_ids", "ddp_backend", "full_determinism"}, "device is not cuda");
  if (!runtime.device().is_privateuseone()) call.warn_without_effect({"sim_memory"}, "device is not sim");
}

}  // namespace burnish
