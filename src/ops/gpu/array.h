#pragma once

#include <cstdint>

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

namespace burnish::gpu {

enum class Element { f32, bf16, f16 };

/// Floats of any width, which are read and written as fp32. The kernels wait for memory, so the branch costs nothing,
/// and one kernel serves every mix of types.
struct Array {
  void* data = nullptr;
  Element element = Element::f32;

  C10_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  C10_HOST_DEVICE float operator[](int64_t i) const {
    if (element == Element::bf16) return static_cast<const c10::BFloat16*>(data)[i];
    if (element == Element::f16) return static_cast<const c10::Half*>(data)[i];
    return static_cast<const float*>(data)[i];
  }

  C10_HOST_DEVICE void set(int64_t i, float value) const {
    if (element == Element::bf16) {
      static_cast<c10::BFloat16*>(data)[i] = value;
    } else if (element == Element::f16) {
      static_cast<c10::Half*>(data)[i] = value;
    } else {
      static_cast<float*>(data)[i] = value;
    }
  }
};

}  // namespace burnish::gpu
