#pragma once

#include <optional>
#include <string>
#include <utility>

#include "core/options.h"
#include "ops/weight.h"
#include "store/sharded.h"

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
  /// The elements that share a scale. Throws InputError for a stack whose experts would have to share some.
  [[nodiscard]] int64_t block(const WeightSpec& spec) const;
  /// About the size of a linear weight, once it is quantised.
  [[nodiscard]] int64_t bytes_for(const WeightSpec& spec) const;
};

/// A quantised weight as the store keeps it.
struct PackedWeight {
  /// Double quantisation (Dettmers et al., 2023): the scales less their mean, quantised in turn.
  struct NestedScales {
    Quantized centred;
    /// One for each member.
    Tensor means;
  };

  /// Outputs by inputs. Its scales are undefined when they are nested.
  Quantized matrix;
  std::optional<NestedScales> nested;
  /// Whether the model has it inputs by outputs.
  bool transposed = false;

  /// For the length of a lease. Only the scales are expanded, never the codes.
  [[nodiscard]] Matrix view() const;
};

/// The 256 levels of the dynamic 8-bit type (Dettmers et al., 2022), ascending. Each decade down has half as many.
Tensor dynamic_levels(bool with_sign);

/// Of a linear weight, whichever way the model has it. A stack has the outputs of all its experts.
std::pair<int64_t, int64_t> outputs_and_inputs(const WeightSpec& spec);

/// How the codes of a matrix are divided among ranks: by whole blocks.
Partition partition_codes(const Quantized& matrix, const Group& group);

/// Puts the members of a stack together. Each rank of the group reads its share of them, and gets its own run of the
/// codes, with all the scales. Throws InputError unless they are quantised alike.
PackedWeight stack_members(const WeightSpec& spec, const std::function<PackedWeight(size_t)>& read, const Group& group);

/// Quantises a linear weight, of which `read` gives elements in the order of outputs by inputs. The ranks of a group
/// each read and code their own blocks, and get only those codes, with all the scales. The numbers do not depend on
/// how many ranks there are.
PackedWeight quantize(const WeightSpec& spec, const ReadRun& read, const Quantization& quantization,
                      const Group& group = {});

}  // namespace burnish
