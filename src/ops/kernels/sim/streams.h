#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "ops/tensor.h"

// The simulated device's streams and events. All work is done at once, but what CUDA would leave to chance is caught:
// - work on a side stream that has not waited for the main one, whose allocator may have reused its memory, throws;
// - so does work that meets another stream's, if one of them writes and no event lies between them;
// - so does freeing what a side stream still uses, and changing the source of an upload that is under way;
// - a download holds NaNs until the host, or a stream that reads it, has waited for it.
// Each thread has streams of its own.

namespace burnish::sim {

const c10::impl::DeviceGuardImplInterface* device_guard();

enum class Access { read, write };

/// Says that the current stream works on this tensor. It does nothing for a tensor of another device.
void touch(const Tensor& x, Access access);

/// The host waits for all that the current stream has been given.
void wait_for_stream();

/// Is told of a copy to the device before it is made, and of one to the host after it.
void begin_upload(const Tensor& host);
void begin_download(const Tensor& host);

void forget_memory(const void* begin, int64_t bytes);

}  // namespace burnish::sim
