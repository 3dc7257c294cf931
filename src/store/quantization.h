#pragma once

#include <optional>
#include <string>

#include "core/options.h"
#include "ops/matrix.h"

namespace burnish {

/// How the frozen linear layers are kept. The codes and scales are those of bitsandbytes.
struct Quantization {
  bool four_bits = false;
  bool eight_bits = false;
  std::string four_bit_type = "nf4";
  bool nested = false;

  void declare(OptionTable& table);
  /// Throws InputError for options that contradict each other.
  void check() const;

  explicit operator bool() const { return four_bits || eight_bits; }
  /// "nf4", "fp4 with nested scales", "int8" or "none".
  [[nodiscard]] std::string name() const;
};

/// A quantised weight as the store keeps it.
struct PackedWeight {
  /// Double quantisation (Dettmers et al., 2023): the scales less their mean, quantised in turn.
  struct NestedScales {
    Quantized centred;
    float mean = 0;
  };

  /// Outputs by inputs. Its scales are undefined when they are nested.
  Quantized matrix;
  std::optional<NestedScales> nested;
  /// Whether the model has it inputs by outputs.
  bool transposed = false;

  /// For the length of a lease. Only the scales are expanded, never the codes.
  [[nodiscard]] Matrix view() const;
  [[nodiscard]] int64_t bytes() const;
};

/// The 256 levels of the dynamic 8-bit type (Dettmers et al., 2022), ascending. Each decade down has half as many.
Tensor dynamic_levels(bool with_sign);

PackedWeight quantize(const Tensor& weight, bool transposed, const Quantization& quantization);

}  // namespace burnish
