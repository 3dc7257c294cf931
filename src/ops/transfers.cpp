#include "ops/transfers.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "core/memory.h"
#include "ops/kernels/gpu/device.h"

namespace burnish {
namespace {

c10::Stream current_stream(at::Device device) { return c10::impl::VirtualGuardImpl(device.type()).getStream(device); }

}  // namespace

Tensor upload(const Tensor& x, at::Device device) {
  if (device.is_cpu()) return x;
  return (device.is_cuda() ? x.pin_memory() : x.clone()).to(device, x.scalar_type(), /*non_blocking=*/true);
}

Tensor pinned_for(at::Device device, int64_t count, DType dtype) {
  return device.is_cuda() && count > 0 ? gpu::pinned(count, dtype) : at::empty({count}, dtype);
}

bool completes(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const OutOfMemory&) {
    return false;
  } catch (const c10::OutOfMemoryError&) {
    return false;
  }
}

void SideStream::Mark::join() const {
  if (event_) event_->block(current_stream({event_->device_type(), event_->device_index()}));
}

void SideStream::Mark::wait() const {
  if (event_) event_->synchronize();
}

SideStream::SideStream(at::Device device) {
  if (!device.is_cpu()) stream_ = c10::impl::VirtualGuardImpl(device.type()).getNewStream(device);
}

SideStream::~SideStream() {
  if (!has_run_) return;
  try {
    run([] {}).join();
  } catch (const c10::Error&) {
    return;  // The device has failed, and the next kernel will say so.
  }
}

SideStream::Mark SideStream::run(const std::function<void()>& work) const {
  Mark mark;
  if (!stream_) {
    work();
    return mark;
  }
  has_run_ = true;
  c10::Event launched(stream_->device_type());
  launched.record(current_stream(stream_->device()));
  launched.block(*stream_);
  const c10::StreamGuard guard(*stream_);
  work();
  mark.event_ = std::make_shared<c10::Event>(stream_->device_type());
  mark.event_->record(*stream_);
  return mark;
}

std::pair<Tensor, SideStream::Mark> SideStream::download(const Tensor& x) const {
  const Tensor landing = at::empty(x.sizes(), x.options().device(at::kCPU).pinned_memory(x.is_cuda()));
  return {landing, run([&] { landing.copy_(x, /*non_blocking=*/true); })};
}

}  // namespace burnish
