#pragma once

#include <cstdint>

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

// How kernels read and write arrays. A kernel is a template on its Pack, so that nothing branches on a type as it runs.

#ifdef __CUDA_ARCH__
/// An array stays in registers only if every loop over it is unrolled.
#define BURNISH_UNROLL _Pragma("unroll")
#else
#define BURNISH_UNROLL
#endif

namespace burnish::gpu {

/// 16 bytes of a 16-bit type, which is the most that one instruction moves.
constexpr int full_pack = 8;

/// Neighbouring elements that are moved together, and computed on as fp32.
template <class T, int count>
struct alignas(count == 1 ? sizeof(T) : 16) Pack {
  static constexpr int size = count;
  using Value = T;
  using Floats = Pack<float, count>;
  using Single = Pack<T, 1>;

  /// `index` counts packs.
  C10_HOST_DEVICE static Pack load(const void* array, int64_t index) { return static_cast<const Pack*>(array)[index]; }
  C10_HOST_DEVICE void store(void* array, int64_t index) const { static_cast<Pack*>(array)[index] = *this; }

  /// With `element(j)` in each place j.
  template <class Element>
  C10_HOST_DEVICE static Pack of(const Element& element) {
    Pack pack;
    each([&](int j) { pack.values[j] = element(j); });
    return pack;
  }

  template <class Work>
  C10_HOST_DEVICE static void each(const Work& work) {
    BURNISH_UNROLL
    for (int j = 0; j < count; ++j) work(j);
  }

  C10_HOST_DEVICE float operator[](int j) const { return values[j]; }

  T values[count];
};

enum class Element { f32, bf16, f16 };

/// Names a Pack at run time.
struct Format {
  Element element = Element::f32;
  /// full_pack, or 1 for arrays that do not divide into aligned packs.
  int pack = 1;
};

/// Calls `work` with a value of the Pack that `format` names.
template <class Work>
void with_pack(Format format, const Work& work) {
  const auto of_type = [&]<class T>(T) { format.pack == 1 ? work(Pack<T, 1>()) : work(Pack<T, full_pack>()); };
  if (format.element == Element::bf16) return of_type(c10::BFloat16());
  if (format.element == Element::f16) return of_type(c10::Half());
  of_type(0.0F);
}

}  // namespace burnish::gpu
