#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace burnish {

/// Counted randomness. A key is derived from the seed and from labels that say what is drawn, and a draw is a pure
/// function of the key and a counter. No stream is consumed, so draws are the same on any layout and after a resume.
///
///     RandomKey(seed).with("shuffle").with(epoch).permutation(rows)
class RandomKey {
 public:
  explicit RandomKey(uint64_t seed);

  [[nodiscard]] RandomKey with(uint64_t label) const;
  [[nodiscard]] RandomKey with(std::string_view label) const;

  /// It is constexpr so that a GPU's kernels can call it.
  [[nodiscard]] constexpr uint64_t bits(uint64_t counter = 0) const {
    return mix(state_ + (counter + 1) * golden_ratio);
  }
  /// Uniform in [0, 1).
  [[nodiscard]] double uniform(uint64_t counter = 0) const {
    return static_cast<double>(bits(counter) >> 11) * 0x1p-53;
  }
  /// Standard normal.
  [[nodiscard]] double normal(uint64_t counter = 0) const;
  /// The numbers 0 to size - 1 in random order.
  [[nodiscard]] std::vector<int64_t> permutation(int64_t size) const;

 private:
  static constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;

  /// The finaliser of SplitMix64 (Steele et al., 2014).
  static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t state_;
};

}  // namespace burnish
