#include "ops/kernels/sim/device.h"

#include <mutex>

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/AutogradState.h>
#include <c10/core/CPUAllocator.h>
#include <torch/library.h>

#include "ops/kernels/sim/counts.h"
#include "ops/kernels/sim/host_call.h"
#include "ops/kernels/sim/memory.h"
#include "ops/kernels/sim/streams.h"

namespace burnish::sim {
namespace {

constexpr c10::DispatchKey own_key = c10::DispatchKey::PrivateUse1;

struct Hooks final : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool isAvailable() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  [[nodiscard]] c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

Tensor empty(at::IntArrayRef shape, std::optional<DType> dtype, std::optional<at::Layout>, std::optional<at::Device>,
             std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(shape, allocator(), c10::DispatchKeySet(own_key), c10::dtype_or_default(dtype),
                                   format);
}

Tensor empty_strided(at::IntArrayRef shape, at::IntArrayRef strides, std::optional<DType> dtype,
                     std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(shape, strides, allocator(), c10::DispatchKeySet(own_key),
                                           c10::dtype_or_default(dtype));
}

// CUDA has one kernel for each of these, where the CPU has a loop. A copy to or from the host is still one by one.

void zero_each(at::TensorList all) {
  const Launch launch;
  for (const Tensor& x : all) x.zero_();
}

void add_each(at::TensorList sums, at::TensorList terms, const at::Scalar& factor) {
  const Launch launch;
  for (size_t i = 0; i < sums.size(); ++i) sums[i].add_(terms[i], factor);
}

void copy_each(at::TensorList to, at::TensorList from, bool non_blocking) {
  std::optional<Launch> launch;
  if (to[0].device() == from[0].device()) launch.emplace();
  for (size_t i = 0; i < to.size(); ++i) to[i].copy_(from[i], non_blocking);
}

/// The device has a kernel wherever the CPU has one, and other ops decompose into those, as they do on CUDA.
/// A dispatcher fallback would not do: ATen's generic kernels outrank it, and their errors name no op.
void register_kernels(torch::Library& library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("_foreach_zero_", zero_each);
  library.impl("_foreach_add_.List", add_each);
  library.impl("_foreach_copy_", copy_each);

  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (!op || !name.name.starts_with("aten::") || op->hasKernelForDispatchKey(own_key)) continue;
    // These have one kernel for all devices, which knows only the built-in ones.
    const bool built_in_only =
        name.name == "aten::copy_" || name.name == "aten::convolution" || name.name == "aten::convolution_backward";
    if (built_in_only || op->hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
      library.impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<call_on_host>());
    }
  }
}

/// libtorch uses what is registered until the process ends, so none of it is destroyed.
void register_device() {
  c10::register_privateuse1_backend("sim");
  c10::SetAllocator(label.type(), allocator());
  static const c10::impl::DeviceGuardImplRegistrar guard(label.type(), device_guard());
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  static auto* const library = new torch::Library(torch::Library::IMPL, "aten", own_key, __FILE__, __LINE__);
  register_kernels(*library);
}

}  // namespace

at::Device device() {
  static std::once_flag registered;
  std::call_once(registered, register_device);
  // Autograd makes its device threads once, and has none for a device that came after its first backward pass.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  return label;
}

}  // namespace burnish::sim
