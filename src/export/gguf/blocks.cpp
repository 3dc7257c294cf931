// Each block format is a struct with the layout that it has in a file, and the two conversions.

#include "export/gguf/blocks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include <ATen/Parallel.h>

#include "core/error.h"

namespace burnish::gguf {
namespace {

using c10::Half;

float reciprocal_or_zero(float x) { return std::abs(x) < 1e-30F ? 0 : 1 / x; }

/// The whole number from `low` to `high` that is nearest to x. Adding 1.5 * 2^23 rounds without a call to libm.
float nearest_within(float x, float low, float high) {
  constexpr float shift = 12582912;
  return (std::min(std::max(x, low), high) + shift) - shift;
}

/// The value of the largest magnitude, with its sign.
float extreme_of(std::span<const float> values) {
  return *std::ranges::max_element(values, {}, [](float x) { return std::abs(x); });
}

/// 32 signed bytes, times a scale.
struct BlockQ8 {
  static constexpr int size = 32;
  Half scale;
  std::array<int8_t, size> codes;

  void pack(const float* x) {
    const float step = std::abs(extreme_of({x, size})) / 127;
    const float inverse = reciprocal_or_zero(step);
    scale = step;
    for (int i = 0; i < size; ++i) codes[i] = static_cast<int8_t>(std::round(x[i] * inverse));
  }

  void unpack(float* x) const {
    for (int i = 0; i < size; ++i) x[i] = scale * static_cast<float>(codes[i]);
  }
};

/// Codes whose zero is `middle`. One more lies below it than above, so the scale's sign puts the extreme value there.
std::array<uint8_t, 32> centred_codes(const float* x, int middle, Half& scale) {
  const float step = extreme_of({x, 32}) / static_cast<float>(-middle);
  const float inverse = reciprocal_or_zero(step);
  const float rounding_zero = static_cast<float>(middle) + 0.5F;
  scale = step;
  std::array<uint8_t, 32> codes{};
  for (int i = 0; i < 32; ++i) codes[i] = std::min(static_cast<int>(x[i] * inverse + rounding_zero), 2 * middle - 1);
  return codes;
}

/// The low four bits of codes, in runs of 2N: the first N in the low halves of N bytes, and the next N in the high
/// ones.
template <int Count, int N>
struct Nibbles {
  std::array<uint8_t, Count / 2> bytes;

  static int byte_of(int i) { return i / (2 * N) * N + i % N; }
  static int shift_of(int i) { return i / N % 2 * 4; }
  void set(int i, int code) { bytes[byte_of(i)] |= (code & 15) << shift_of(i); }
  [[nodiscard]] int at(int i) const { return bytes[byte_of(i)] >> shift_of(i) & 15; }
};

struct BlockQ4 {
  static constexpr int size = 32;
  Half scale;
  Nibbles<size, 16> low;

  void pack(const float* x) {
    const auto codes = centred_codes(x, 8, scale);
    for (int i = 0; i < size; ++i) low.set(i, codes[i]);
  }

  void unpack(float* x) const {
    for (int i = 0; i < size; ++i) x[i] = scale * static_cast<float>(low.at(i) - 8);
  }
};

struct BlockQ5 {
  static constexpr int size = 32;
  Half scale;
  std::array<uint8_t, 4> fifth_bits;
  Nibbles<size, 16> low;

  void pack(const float* x) {
    const auto codes = centred_codes(x, 16, scale);
    for (int i = 0; i < size; ++i) {
      low.set(i, codes[i]);
      fifth_bits[i / 8] |= codes[i] >> 4 << i % 8;
    }
  }

  void unpack(float* x) const {
    for (int i = 0; i < size; ++i)
      x[i] = scale * static_cast<float>(low.at(i) + 16 * (fifth_bits[i / 8] >> i % 8 & 1) - 16);
  }
};

/// A group's values are taken to be step * code - drop.
struct Grid {
  float step = 0;
  float drop = 0;
};

/// The weighted sums from which least squares gives the grid for fixed codes, and the error of any grid.
struct CodeSums {
  double w = 0, c = 0, cc = 0, x = 0, xc = 0;

  void add(float weight, float code, float value) {
    w += weight;
    c += weight * code;
    cc += weight * code * code;
    x += weight * value;
    xc += weight * value * code;
  }

  [[nodiscard]] Grid through_zero() const { return {cc > 0 ? static_cast<float>(xc / cc) : 0}; }

  /// A file has no negative drop.
  [[nodiscard]] Grid with_drop() const {
    const double spread = w * cc - c * c;
    const double step = spread > 0 ? (w * xc - x * c) / spread : 0;
    const double drop = w > 0 ? (step * c - x) / w : 0;
    return drop < 0 ? through_zero() : Grid{static_cast<float>(step), static_cast<float>(drop)};
  }

  /// Less the weighted sum of the values' squares, which no grid changes.
  [[nodiscard]] double error(Grid grid) const {
    const double step = grid.step;
    const double drop = grid.drop;
    return step * step * cc + drop * drop * w - 2 * step * drop * c - 2 * step * xc + 2 * drop * x;
  }
};

/// The best of the grids that `attempt` fits when the values' range is spread over up to one code more or fewer than
/// there are. Clipping the extremes a little, or leaving some room, often suits the values between them.
template <class Attempt>
Grid best_grid(float codes, const Attempt& attempt) {
  std::pair<Grid, double> best = attempt(codes);
  for (int tenths = -10; tenths <= 10; ++tenths) {
    const std::pair<Grid, double> other = attempt(codes + 0.1F * static_cast<float>(tenths));
    if (other.second < best.second) best = other;
  }
  return best.first;
}

/// Eight groups of 32 codes of 4 bits. Each group's step and drop are 6-bit multiples of the block's two units.
struct BlockQ4K {
  static constexpr int size = 256;
  static constexpr int group = 32;
  Half step_unit;
  Half drop_unit;
  /// Four bytes with the steps of groups 0 to 3, four with their drops, and four with the low halves of both for
  /// groups 4 to 7, whose top bits fill the first eight.
  std::array<uint8_t, 12> multiples;
  Nibbles<size, group> codes;

  /// Large weights matter more to a layer's output, so their errors count for more.
  static Grid fit(std::span<const float> x) {
    const float least = std::min(std::ranges::min(x), 0.0F);
    const float range = std::ranges::max(x) - least;
    float squares = 0;
    for (const float value : x) squares += value * value;
    const float typical = std::sqrt(squares / group);
    return best_grid(15, [&](float span) {
      const float inverse = span * reciprocal_or_zero(range);
      CodeSums sums;
      for (const float value : x)
        sums.add(typical + std::abs(value), nearest_within((value - least) * inverse, 0, 15), value);
      const Grid grid = sums.with_drop();
      return std::pair(grid, sums.error(grid));
    });
  }

  /// `which` is 0 for the step, and 1 for the drop.
  void set_multiple(int g, int which, int multiple) {
    multiples[g % 4 + 4 * which] |= g < 4 ? multiple : multiple >> 4 << 6;
    if (g >= 4) multiples[g + 4] |= (multiple & 15) << 4 * which;
  }

  [[nodiscard]] Grid grid_of(int g) const {
    const auto multiple = [&](int which) {
      const int first = multiples[g % 4 + 4 * which];
      return static_cast<float>(g < 4 ? first & 63 : first >> 6 << 4 | (multiples[g + 4] >> 4 * which & 15));
    };
    return {step_unit * multiple(0), drop_unit * multiple(1)};
  }

  void pack(const float* x) {
    std::array<Grid, size / group> fitted;
    for (size_t g = 0; g < fitted.size(); ++g) fitted[g] = fit({x + g * group, group});
    const float steps = std::ranges::max(fitted, {}, &Grid::step).step / 63;
    const float drops = std::ranges::max(fitted, {}, &Grid::drop).drop / 63;
    step_unit = steps;
    drop_unit = drops;
    for (int g = 0; g < size / group; ++g) {
      set_multiple(g, 0, static_cast<int>(nearest_within(fitted[g].step * reciprocal_or_zero(steps), 0, 63)));
      set_multiple(g, 1, static_cast<int>(nearest_within(fitted[g].drop * reciprocal_or_zero(drops), 0, 63)));
      const Grid grid = grid_of(g);
      const float inverse = reciprocal_or_zero(grid.step);
      for (int i = g * group; i < (g + 1) * group; ++i)
        codes.set(i, static_cast<int>(nearest_within((x[i] + grid.drop) * inverse, 0, 15)));
    }
  }

  void unpack(float* x) const {
    for (int g = 0; g < size / group; ++g) {
      const Grid grid = grid_of(g);
      for (int i = g * group; i < (g + 1) * group; ++i) x[i] = grid.step * static_cast<float>(codes.at(i)) - grid.drop;
    }
  }
};

/// Sixteen groups of 16 codes of 6 bits, whose zero is 32. Each group's step is a signed multiple of the block's unit.
struct BlockQ6K {
  static constexpr int size = 256;
  static constexpr int group = 16;
  Nibbles<size, 64> low;
  /// Each run of 128 codes has 32 bytes, with the top two bits of every 32nd code in one.
  std::array<uint8_t, 64> high;
  std::array<int8_t, size / group> multiples;
  Half unit;

  static int byte_of(int i) { return i / 128 * 32 + i % 32; }
  static int shift_of(int i) { return i / 32 % 4 * 2; }

  static float fit(std::span<const float> x) {
    const float inverse = -reciprocal_or_zero(extreme_of(x));
    const auto attempt = [&](float span) {
      CodeSums sums;
      for (const float value : x) sums.add(value * value, nearest_within(value * inverse * span, -32, 31), value);
      const Grid grid = sums.through_zero();
      return std::pair(grid, sums.error(grid));
    };
    return best_grid(32, attempt).step;
  }

  void pack(const float* x) {
    std::array<float, size / group> fitted{};
    for (size_t g = 0; g < fitted.size(); ++g) fitted[g] = fit({x + g * group, group});
    const float exact_unit = extreme_of(fitted) / -128;
    unit = exact_unit;
    for (int g = 0; g < size / group; ++g) {
      multiples[g] = static_cast<int8_t>(nearest_within(fitted[g] * reciprocal_or_zero(exact_unit), -128, 127));
      const float inverse = reciprocal_or_zero(unit * static_cast<float>(multiples[g]));
      for (int i = g * group; i < (g + 1) * group; ++i) {
        const int code = static_cast<int>(nearest_within(x[i] * inverse, -32, 31)) + 32;
        low.set(i, code);
        high[byte_of(i)] |= code >> 4 << shift_of(i);
      }
    }
  }

  void unpack(float* x) const {
    for (int i = 0; i < size; ++i) {
      const int code = low.at(i) + 16 * (high[byte_of(i)] >> shift_of(i) & 3);
      x[i] = unit * static_cast<float>(multiples[i / group] * (code - 32));
    }
  }
};

/// Calls `use` with a null pointer to the type's block.
template <class Use>
void with_block(Type type, const Use& use) {
  const auto call = [&]<class Block>(Block* block) {
    require(sizeof(Block) == block_size(type).bytes, "a block has no padding");
    use(block);
  };
  if (type == Type::q8_0) call(static_cast<BlockQ8*>(nullptr));
  if (type == Type::q5_0) call(static_cast<BlockQ5*>(nullptr));
  if (type == Type::q4_0) call(static_cast<BlockQ4*>(nullptr));
  if (type == Type::q4_k) call(static_cast<BlockQ4K*>(nullptr));
  if (type == Type::q6_k) call(static_cast<BlockQ6K*>(nullptr));
}

DType float_type(Type type) { return type == Type::f32 ? at::kFloat : type == Type::f16 ? at::kHalf : at::kBFloat16; }

constexpr int64_t blocks_for_a_thread = 64;

}  // namespace

Tensor encode(const Tensor& values, Type type) {
  const BlockSize size = block_size(type);
  const Tensor flat = values.contiguous().flatten();
  if (size.values == 1) return flat.to(float_type(type)).view(at::kByte);
  require(flat.numel() % size.values == 0, "values fill whole blocks");
  const int64_t count = flat.numel() / size.values;
  // Packing only sets bits.
  Tensor bytes = at::zeros({count * size.bytes}, at::kByte);
  with_block(type, [&]<class Block>(Block* /*kind*/) {
    auto* blocks = static_cast<Block*>(bytes.data_ptr());
    const auto* x = flat.const_data_ptr<float>();
    at::parallel_for(0, count, blocks_for_a_thread, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) blocks[i].pack(x + i * Block::size);
    });
  });
  return bytes;
}

Tensor decode(const Tensor& bytes, Type type) {
  const BlockSize size = block_size(type);
  if (size.values == 1) return bytes.view(float_type(type)).to(at::kFloat);
  const int64_t count = bytes.numel() / size.bytes;
  Tensor values = at::empty({count * size.values}, at::kFloat);
  with_block(type, [&]<class Block>(Block* /*kind*/) {
    const auto* blocks = static_cast<const Block*>(bytes.const_data_ptr());
    auto* x = values.data_ptr<float>();
    at::parallel_for(0, count, blocks_for_a_thread, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) blocks[i].unpack(x + i * Block::size);
    });
  });
  return values;
}

}  // namespace burnish::gguf
