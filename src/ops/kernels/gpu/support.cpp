#include "ops/kernels/gpu/support.h"

#include <algorithm>

namespace burnish::gpu {

Format format_for(int64_t width, at::TensorList arrays, at::TensorList others) {
  const DType type = arrays[0].scalar_type();
  const auto has_type = [&](const Tensor& x) { return !x.defined() || x.scalar_type() == type; };
  require(std::ranges::all_of(arrays, has_type) && (type == at::kFloat || type == at::kBFloat16 || type == at::kHalf),
          "a GPU kernel gets floats of one type");
  const auto is_aligned = [](const Tensor& x) { return reinterpret_cast<uintptr_t>(elements(x)) % 16 == 0; };
  const bool divides =
      width % full_pack == 0 && std::ranges::all_of(arrays, is_aligned) && std::ranges::all_of(others, is_aligned);
  return {element_of(type), divides ? full_pack : 1};
}

}  // namespace burnish::gpu
