#include "store/quantization.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "core/error.h"

namespace burnish {
namespace {

constexpr int64_t weights_per_block = 64;
constexpr int64_t scales_per_block = 256;

/// Quantiles of the normal distribution, from appendix E of the QLoRA paper (Dettmers et al., 2023).
Tensor normal_float_levels() {
  return at::tensor({-1.0F, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
                     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1.0F});
}

/// A sign, two bits of exponent and one of mantissa, in the order of their bit patterns.
Tensor four_bit_float_levels() {
  const Tensor magnitudes = at::tensor({0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F}) / 12;
  return at::cat({magnitudes, -magnitudes});
}

/// Scales each block to [-1, 1], and gives each element the nearest level, the lower one at a tie.
template <int level_count, int64_t block>
Quantized to_nearest_levels(const Tensor& x, const Tensor& levels) {
  constexpr int64_t per_byte = level_count == 16 ? 2 : 1;
  const auto [sorted, order] = levels.sort(/*stable=*/true, 0, /*descending=*/false);
  const Tensor middles = (sorted.slice(0, 0, -1) + sorted.slice(0, 1)) / 2;
  const std::span bounds(middles.const_data_ptr<float>(), level_count - 1);
  const auto* code_of = order.template const_data_ptr<int64_t>();

  const int64_t count = x.numel();
  Quantized result{.codes = at::empty({(count + per_byte - 1) / per_byte}, at::kByte),
                   .levels = levels,
                   .scales = at::empty({(count + block - 1) / block}, at::kFloat),
                   .block = block,
                   .rows = 1,
                   .columns = count};
  const auto* values = x.const_data_ptr<float>();
  auto* codes = result.codes.data_ptr<uint8_t>();
  auto* scales = result.scales.data_ptr<float>();

  at::parallel_for(0, result.scales.numel(), 64, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t size = std::min(block, count - i * block);
      std::array<float, block> units{};
      std::copy_n(values + i * block, size, units.begin());
      float largest = 0;
      for (const float unit : units) largest = std::max(largest, std::abs(unit));
      // A NaN has no code, so it marks its whole block, and the step that reads it stops.
      scales[i] = std::ranges::any_of(units, [](float unit) { return std::isnan(unit); }) ? NAN : largest;
      const float factor = 1 / std::max(largest, 1e-38F);
      for (float& unit : units) unit *= factor;

      // Counting, unlike searching, has no branch, so the compiler vectorises it.
      std::array<int, block> ranks{};
      for (const float bound : bounds) {
        for (int64_t j = 0; j < block; ++j) ranks[j] += units[j] > bound ? 1 : 0;
      }
      for (int64_t j = 0; j < size; j += per_byte) {
        codes[(i * block + j) / per_byte] =
            per_byte == 1 ? code_of[ranks[j]] : code_of[ranks[j]] << 4 | code_of[ranks[j + 1]];
      }
    }
  });
  return result;
}

/// One scale for each output.
Quantized to_int8(const Tensor& x_OI) {
  const Tensor largest_O = x_OI.abs().amax(1);
  const Tensor codes_OI = (x_OI * (largest_O.clamp_min(1e-30).reciprocal() * 127).unsqueeze(1)).round_().to(at::kChar);
  return {.codes = codes_OI.flatten(),
          .scales = largest_O / 127,
          .block = x_OI.size(1),
          .rows = x_OI.size(0),
          .columns = x_OI.size(1)};
}

/// It goes a piece at a time, since a stack of experts takes gigabytes in fp32.
Quantized quantize_run(const ReadRun& read, Range run, const Quantization& quantization, int64_t block) {
  const Tensor levels = quantization.four_bit_type == "nf4" ? normal_float_levels() : four_bit_float_levels();
  const int64_t piece = (int64_t{1} << 24) / block * block + block;
  Quantized whole;
  std::vector<Tensor> codes;
  std::vector<Tensor> scales;
  for (int64_t begin = run.begin; begin < run.end || codes.empty(); begin += piece) {
    const Tensor x = read({begin, std::min(begin + piece, run.end)}).to(at::kFloat);
    whole = quantization.eight_bits ? to_int8(x.view({x.numel() / block, block}))
                                    : to_nearest_levels<16, weights_per_block>(x, levels);
    codes.push_back(whole.codes);
    scales.push_back(whole.scales);
  }
  whole.codes = at::cat(codes);
  whole.scales = at::cat(scales);
  return whole;
}

/// Those that each member of a stack has for itself.
std::vector<Tensor*> own_tensors(PackedWeight& packed) {
  std::vector all = {&packed.matrix.codes, &packed.matrix.scales, &packed.matrix.scale_levels};
  if (auto& nested = packed.nested)
    all.insert(all.end(), {&nested->centred.codes, &nested->centred.scales, &nested->means});
  std::erase_if(all, [](const Tensor* x) { return !x->defined(); });
  return all;
}

bool have_one_form(const PackedWeight& one, const PackedWeight& other) {
  const auto agree = [](const Quantized& a, const Quantized& b) {
    // As bits, since two of FP8's levels are NaN.
    return a.block == b.block && (!a.levels.defined() || a.levels.view(at::kInt).equal(b.levels.view(at::kInt)));
  };
  return agree(one.matrix, other.matrix) && (!one.nested || agree(one.nested->centred, other.nested->centred));
}

}  // namespace

Tensor dynamic_levels(bool with_sign) {
  std::vector<Tensor> parts = {at::tensor({0.0F, 1.0F})};
  for (int decade = 0; decade < 7; ++decade) {
    const Tensor edges = at::linspace(0.1, 1, ((with_sign ? 64 : 128) >> decade) + 1, at::kFloat);
    parts.push_back((edges.slice(0, 0, -1) + edges.slice(0, 1)) / 2 * std::pow(10.0, -decade));
    if (with_sign) parts.push_back(-parts.back());
  }
  return std::get<0>(at::cat(parts).sort());
}

void Quantization::declare(OptionTable& table) {
  table.option("load_in_4bit", four_bits, "Keep the frozen linear layers in 4 bits, with a scale for each 64 weights.");
  table.option("bnb_4bit_quant_type", four_bit_type, "The 16 levels of those 4 bits.").one_of({"nf4", "fp4"});
  table.option("use_bnb_nested_quant", nested, "Keep their scales in 8 bits too.").alias("bnb_4bit_use_double_quant");
  table.option("load_in_8bit", eight_bits, "Keep the frozen linear layers in 8 bits, with a scale for each output.");
}

void Quantization::check() const {
  if (four_bits && eight_bits) throw InputError("load_in_4bit and load_in_8bit are both on.", "Choose one.");
}

std::string Quantization::name() const {
  if (!four_bits) return eight_bits ? "int8" : "none";
  return four_bit_type + (nested ? " with nested scales" : "");
}

int64_t Quantization::block(const WeightSpec& spec) const {
  if (eight_bits) return outputs_and_inputs(spec).second;
  // Gates and ups are the halves of one matrix.
  if (spec.shape.size() == 3 && spec.members.empty() && spec.shape[1] * spec.shape[2] % (2 * weights_per_block) != 0) {
    throw InputError(
        fmt::format(
            "load_in_4bit needs experts whose matrices have a multiple of {} weights, but those of {} are {} by {}.",
            2 * weights_per_block, spec.name, spec.shape[1], spec.shape[2]),
        "Use --load_in_8bit.");
  }
  return weights_per_block;
}

int64_t Quantization::bytes_for(const WeightSpec& spec) const {
  const auto [outputs, inputs] = outputs_and_inputs(spec);
  const int64_t count = outputs * inputs;
  return (eight_bits ? count : count / 2) + count / block(spec) * (four_bits && nested ? 1 : 4);
}

std::pair<int64_t, int64_t> outputs_and_inputs(const WeightSpec& spec) {
  const bool transposed = spec.use == WeightUse::transposed_linear;
  const int64_t inputs = spec.shape.end()[transposed ? -2 : -1];
  return {c10::multiply_integers(spec.shape) / inputs, inputs};
}

Matrix PackedWeight::view() const {
  Quantized expanded = matrix;
  if (nested)
    expanded.scales = nested->centred.dense().view({matrix.members, -1}).add_(nested->means.unsqueeze(1)).flatten();
  return {expanded, transposed};
}

Partition partition_codes(const Quantized& matrix, const Group& group) {
  const int64_t per_byte = matrix.has_four_bits() ? 2 : 1;
  const int64_t each = matrix.rows / matrix.members * matrix.columns;
  return Partition(matrix.members * ((each + per_byte - 1) / per_byte * per_byte), matrix.block, group)
      .coarser(per_byte);
}

PackedWeight stack_members(const WeightSpec& spec, const std::function<PackedWeight(size_t)>& read,
                           const Group& group) {
  const auto count = std::ssize(spec.members);
  const Partition readers(count, 1, group);
  // A rank that has none to read still needs their form.
  const int64_t first = std::min(readers.own().begin, count - 1);
  const PackedWeight form = read(first);
  PackedWeight stack = form;
  const std::vector<Tensor*> wholes = own_tensors(stack);
  for (Tensor* whole : wholes) *whole = at::empty({count, whole->numel()}, whole->options());
  for (int64_t i = first; i < readers.own().end; ++i) {
    PackedWeight member = i == first ? form : read(i);
    if (!have_one_form(member, form)) {
      throw InputError(
          fmt::format("{} is quantised with other settings than {}.", spec.members[i], spec.members[first]),
          "Use a checkpoint in which a layer's experts are alike.");
    }
    const std::vector<Tensor*> parts = own_tensors(member);
    for (size_t j = 0; j < parts.size(); ++j) (*wholes[j])[i].copy_(*parts[j]);
  }
  for (Tensor* whole : wholes) {
    group.all_gather(readers.split(*whole)).wait();
    *whole = whole->flatten();
  }
  for (Quantized* part : {&stack.matrix, stack.nested ? &stack.nested->centred : nullptr}) {
    if (part == nullptr) continue;
    part->rows *= count;
    part->members = count;
  }
  if (group.size() > 1) stack.matrix.codes = partition_codes(stack.matrix, group).own().of(stack.matrix.codes).clone();
  return stack;
}

PackedWeight quantize(const WeightSpec& spec, const ReadRun& read, const Quantization& quantization,
                      const Group& group) {
  const auto [outputs, inputs] = outputs_and_inputs(spec);
  const int64_t block = quantization.block(spec);
  const Partition elements(outputs * inputs, block, group);
  PackedWeight packed{.matrix = quantize_run(read, elements.own(), quantization, block),
                      .transposed = spec.use == WeightUse::transposed_linear};
  packed.matrix.rows = outputs;
  packed.matrix.columns = inputs;

  std::vector<Pending> transfers;
  const Sharded own_scales{elements.coarser(block), /*whole=*/false, at::TensorOptions(at::kFloat),
                           packed.matrix.scales};
  packed.matrix.scales = own_scales.room_on(at::kCPU);
  own_scales.fill(packed.matrix.scales, transfers);
  transfers[0].wait();
  if (quantization.four_bits && quantization.nested) {
    const Tensor scales = std::exchange(packed.matrix.scales, {});
    // Summed in fp64, the mean does not depend on the number of threads.
    const auto mean = scales.mean(at::kDouble).item<float>();
    packed.nested = {to_nearest_levels<256, scales_per_block>(scales - mean, dynamic_levels(true)), at::tensor({mean})};
  }
  return packed;
}

}  // namespace burnish
