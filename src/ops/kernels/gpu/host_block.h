#pragma once

#include <array>

#include "ops/kernels/gpu/thin_kernels.h"

namespace burnish::gpu {

/// The block of thin_kernels.h on the host. Its warps and their lanes run one after another.
template <class P>
class HostBlock {
 public:
  class Warp {
   public:
    using Sum = std::array<float, size_t{thin::side} * thin::side>;
    using Fragment = thin::Fragment<typename P::Value>;

    [[nodiscard]] P* tile(int which) { return tiles_[which].data(); }
    [[nodiscard]] const float* sums() const { return sums_.data(); }
    [[nodiscard]] static Sum zeros() { return {}; }

    template <class Work>
    static void each_lane(const Work& work) {
      for (int lane = 0; lane < thin::lanes; ++lane) work(lane);
    }

    static void multiply(Sum& sum, const Fragment& a, const Fragment& b) {
      const Sum left = in_floats(a);
      const Sum right = in_floats(b);
      for (int i = 0; i < thin::side; ++i) {
        for (int k = 0; k < thin::side; ++k) {
          for (int j = 0; j < thin::side; ++j)
            sum[i * thin::side + j] += left[i * thin::side + k] * right[k * thin::side + j];
        }
      }
    }

    void store(const Sum& sum, int offset, int pitch) {
      for (int i = 0; i < std::ssize(sum); ++i) sums_[offset + i / thin::side * pitch + i % thin::side] = sum[i];
      // On a GPU they are the same memory.
      for (auto& packs : tiles_) packs.fill(P::of([](int) { return NAN; }));
    }

    int index = 0;

   private:
    static Sum in_floats(const Fragment& x) {
      Sum all;
      for (int i = 0; i < thin::side; ++i) {
        for (int j = 0; j < thin::side; ++j)
          all[i * thin::side + j] = x.first[x.transposed ? j * x.pitch + i : i * x.pitch + j];
      }
      return all;
    }

    std::array<std::array<P, thin::tile_packs>, 2> tiles_;
    std::array<float, size_t{thin::side} * thin::sums_pitch> sums_;
  };

  template <class Work>
  void each_warp(const Work& work) {
    for (int i = 0; i < thin::warps; ++i) {
      warps_[i].index = i;
      work(warps_[i]);
    }
  }

  template <class Work>
  static void each_thread(const Work& work) {
    for (int thread = 0; thread < thin::warps * thin::lanes; ++thread) work(thread);
  }

  [[nodiscard]] const float* sums_of(int warp) const { return warps_[warp].sums(); }

 private:
  std::array<Warp, thin::warps> warps_;
};

}  // namespace burnish::gpu
