#include "ops/kernels/sim/host_call.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/CPUAllocator.h>
#include <fmt/format.h>

#include "core/error.h"
#include "ops/kernels/sim/counts.h"
#include "ops/kernels/sim/memory.h"
#include "ops/kernels/sim/streams.h"
#include "ops/tensor.h"

namespace burnish::sim {
namespace {

/// A tensor of the same type, shape and strides in another storage.
Tensor moved_to(c10::Storage storage, const Tensor& x) {
  const auto key = storage.device() == label ? c10::DispatchKey::PrivateUse1 : c10::DispatchKey::CPU;
  Tensor result = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), x.dtype());
  result.unsafeGetTensorImpl()->set_sizes_and_strides(x.sizes(), x.strides(), x.storage_offset());
  result._set_conj(x.is_conj());
  result._set_neg(x.is_neg());
  return result;
}

/// Replaces each tensor in an argument or a result. Lists are copied, because the caller may hold them too.
template <class Function>
void replace_tensors(c10::IValue& value, const Function& function) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) value = function(value.toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    const auto list = value.toList().copy();
    for (size_t i = 0; i < list.size(); ++i) {
      c10::IValue element = list.get(i);
      replace_tensors(element, function);
      list.set(i, std::move(element));
    }
    value = list;
  }
}

/// Both sides of all that one call touches. Each tensor and storage has one alias, so that the kernel sees which of its
/// arguments are the same or overlap, and so that a result which is an argument, or a view of one, is known for it.
class Aliases {
 public:
  c10::Storage on_host(const c10::Storage& storage) {
    if (storage.device() != label) return storage;
    for (const auto& [device, host] : storages_) {
      if (device.is_alias_of(storage)) return host;
    }
    c10::Storage host(c10::Storage::use_byte_size_t(), storage.nbytes(), c10::DataPtr(storage.mutable_data(), at::kCPU),
                      c10::GetCPUAllocator(), storage.resizable());
    return storages_.emplace_back(storage, std::move(host)).second;
  }

  Tensor on_host(const Tensor& x) {
    for (const auto& [argument, host] : tensors_) {
      if (argument.is_same(x)) return host;
    }
    return tensors_.emplace_back(x, x.is_cpu() ? x : moved_to(on_host(x.storage()), x)).second;
  }

  Tensor on_device(const Tensor& result) {
    for (const auto& [argument, host] : tensors_) {
      if (host.is_same(result)) return argument;
    }
    return moved_to(on_device(result.storage()), result);
  }

  /// Does to the arguments what the kernel did to their aliases' storage and shape, as `resize_` and `out=` do.
  void write_back() {
    for (const auto& [device, host] : storages_) {
      if (device.data() == host.data()) continue;
      device.set_data_ptr_noswap(adopt(host));
      device.set_nbytes(host.nbytes());
    }
    for (const auto& [argument, host] : tensors_) {
      if (argument.is_cpu()) continue;
      // Other threads may be reading an argument that did not change.
      c10::TensorImpl& tensor = *argument.unsafeGetTensorImpl();
      if (c10::Storage storage = on_device(host.storage()); !storage.is_alias_of(tensor.storage())) {
        tensor.set_storage_keep_dtype(std::move(storage));
      }
      if (host.sizes() != tensor.sizes() || host.strides() != tensor.strides() ||
          host.storage_offset() != tensor.storage_offset()) {
        tensor.set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
      }
    }
  }

 private:
  c10::Storage on_device(const c10::Storage& storage) {
    for (const auto& [device, host] : storages_) {
      if (host.is_alias_of(storage)) return device;
    }
    c10::Storage device(c10::Storage::use_byte_size_t(), storage.nbytes(), adopt(storage), allocator(), true);
    return storages_.emplace_back(std::move(device), storage).first;
  }

  std::vector<std::pair<c10::Storage, c10::Storage>> storages_;
  std::vector<std::pair<Tensor, Tensor>> tensors_;
};

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

/// An op that only makes a view launches nothing.
bool is_viewed(const c10::Argument& argument) { return argument.alias_info() != nullptr && !is_written(argument); }

/// A copy between the host and the device.
struct Crossing {
  Tensor host;
  bool is_upload = false;
  bool blocks = false;
};

std::optional<Crossing> crossing_in(const c10::FunctionSchema& schema, std::span<const c10::IValue> arguments) {
  if (schema.name() != "aten::copy_") return std::nullopt;
  const Tensor& to = arguments[0].toTensor();
  const Tensor& from = arguments[1].toTensor();
  if (to.is_cpu() == from.is_cpu()) return std::nullopt;
  return Crossing{from.is_cpu() ? from : to, from.is_cpu(), !arguments[2].toBool()};
}

/// Whether the host needs its result, or the size of that.
bool waits(const c10::FunctionSchema& schema) {
  constexpr std::array<std::string_view, 7> names = {"aten::_local_scalar_dense", "aten::equal",    "aten::nonzero",
                                                     "aten::masked_select",       "aten::_unique2", "aten::bincount",
                                                     "aten::repeat_interleave"};
  return std::ranges::count(names, schema.name()) > 0;
}

bool launches(const c10::FunctionSchema& schema) {
  return schema.name() != "aten::resize_" && schema.name() != "aten::set_" &&
         std::ranges::none_of(schema.arguments(), is_viewed);
}

void check_device(const c10::FunctionSchema& schema, const c10::Argument& argument, const Tensor& x) {
  if (x.device() == label || schema.name() == "aten::copy_") return;
  if (x.is_cpu() && x.dim() == 0 && !is_written(argument)) return;
  throw Error(
      fmt::format("{} mixes devices: it runs on sim, but its argument \"{}\", of shape {}, is on {}.", schema.name(),
                  argument.name(), c10::str(x.sizes()), x.device().str()),
      "This is a fault in Burnish, and would fail on CUDA too. Report it; until it is fixed, pass --device cpu.");
}

}  // namespace

void call_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  Aliases aliases;

  const auto arguments = std::span(*stack).last(schema.arguments().size());
  const std::optional<Crossing> crossing = crossing_in(schema, arguments);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    c10::IValue& value = arguments[i];
    if (value.isDevice()) value = c10::Device(at::kCPU);
    if (value.isStorage()) value = aliases.on_host(value.toStorage());
    replace_tensors(value, [&](const Tensor& x) {
      check_device(schema, argument, x);
      if (!is_viewed(argument)) touch(x, is_written(argument) ? Access::write : Access::read);
      return aliases.on_host(x);
    });
  }

  // Autograd has already seen this op, with the real arguments.
  const at::AutoDispatchBelowADInplaceOrView unrecorded;
  if (crossing ? crossing->blocks : waits(schema)) wait_for_stream();
  if (crossing) count_transfer(crossing->host);
  std::optional<Launch> launch;
  if (launches(schema)) launch.emplace();
  if (crossing && !crossing->blocks && crossing->is_upload) begin_upload(crossing->host);
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  if (crossing && !crossing->blocks && !crossing->is_upload) begin_download(crossing->host);

  aliases.write_back();
  for (c10::IValue& value : std::span(*stack).last(schema.returns().size())) {
    replace_tensors(value, [&](const Tensor& x) {
      Tensor result = aliases.on_device(x);
      if (launch) count_use(result);
      return result;
    });
  }
}

}  // namespace burnish::sim
