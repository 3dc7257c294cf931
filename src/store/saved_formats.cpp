#include "store/saved_formats.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

using SavedKind = SavedFormat::Kind;

constexpr const char* belong_together = "Check that these weights and the config belong together.";

int64_t blocks_in(int64_t count, int64_t block) { return (count + block - 1) / block; }

/// How the names of a weight's tensors end, after its module's name or in place of the last word of its own.
struct Endings {
  const char* codes = "";
  /// Those that serve only to quantise activations are listed, and never read.
  std::vector<const char*> parts;
};

Endings endings_of(const SavedFormat& format) {
  switch (format.kind) {
    case SavedKind::mxfp4:
      return {"_blocks", {"_scales"}};
    case SavedKind::fp8:
      return {".weight", {".weight_scale_inv", ".input_scale", ".activation_scale"}};
    case SavedKind::gptq:
    case SavedKind::awq:
      return {".qweight", {".scales", ".qzeros", ".g_idx"}};
    case SavedKind::modelopt_nvfp4:
      return {".weight", {".weight_scale", ".weight_scale_2", ".input_scale"}};
    case SavedKind::compressed_nvfp4:
      return {".weight_packed", {".weight_scale", ".weight_global_scale", ".input_global_scale"}};
    default:
      return {".weight", {}};
  }
}

std::string stem_of(const std::string& name) {
  return name.ends_with(".weight") ? name.substr(0, name.rfind('.')) : name;
}

/// The elements that share a scale here. A group is cut into blocks whose size is a power of two, as kernels want.
int64_t block_for(const SavedFormat& format, int64_t inputs) {
  if (format.kind == SavedKind::mxfp4) return 32;
  if (format.kind == SavedKind::modelopt_nvfp4 || format.kind == SavedKind::compressed_nvfp4) return 16;
  return std::gcd(std::gcd(format.group_inputs, inputs), 4096);
}

/// The four bits of a float, E2M1, in the order of their patterns.
Tensor e2m1_levels() {
  const Tensor magnitudes = at::tensor({0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F});
  return at::cat({magnitudes, -magnitudes});
}

/// The 4-bit numbers in the bytes of the last dimension, the low ones first.
Tensor nibbles(const Tensor& bytes) {
  return at::stack({bytes.bitwise_and(15), bytes.bitwise_right_shift(4)}, -1).flatten(-2);
}

/// The parts of one weight, each checked against the size that the model implies.
class SavedCodes {
 public:
  SavedCodes(const WeightSource& source, const WeightSpec& spec, const Group& group)
      : source_(source), format_(source.format), spec_(spec), group_(group) {
    std::tie(rows_, columns_) = outputs_and_inputs(spec);
  }

  [[nodiscard]] PackedWeight read() const {
    if (format_.kind == SavedKind::bitsandbytes) return bitsandbytes();
    const int64_t least = std::max<int64_t>(block_for(format_, columns_), 16);
    if (columns_ % least != 0) {
      throw InputError(fmt::format("it has {} inputs, but {} needs a multiple of {}.", columns_, format_.name(), least),
                       "Use the dense model.");
    }
    if (format_.kind == SavedKind::fp8) return fp8();
    if (format_.kind == SavedKind::gptq || format_.kind == SavedKind::awq) return with_zeros();
    return format_.kind == SavedKind::mxfp4 ? mxfp4() : nvfp4();
  }

 private:
  [[nodiscard]] PackedWeight start(Tensor levels, int64_t block) const {
    return {.matrix = {.levels = std::move(levels), .block = block, .rows = rows_, .columns = columns_},
            .transposed = spec_.use == WeightUse::transposed_linear};
  }

  [[nodiscard]] PackedWeight start(Tensor levels) const {
    return start(std::move(levels), block_for(format_, columns_));
  }

  [[nodiscard]] PackedWeight bitsandbytes() const {
    const Json state = quant_state();
    if (const Json shape = state.value("shape", Json()); shape != Json({rows_, columns_})) {
      throw InputError(fmt::format("it has shape {}, but must have [{},{}].", to_line(shape), rows_, columns_),
                       belong_together);
    }
    PackedWeight packed = start(floats("quant_map", 16), block_size(state, "blocksize"));
    // For FSDP's sake, codes are sometimes saved under a float type. The bytes are the same.
    packed.matrix.codes = bytes(source_.tensor, partition_codes(packed.matrix, group_));
    const int64_t scales = blocks_in(rows_ * columns_, packed.matrix.block);
    if (!source_.parts.contains("nested_absmax")) {
      packed.matrix.scales = floats("absmax", scales);
      return packed;
    }
    const int64_t block = block_size(state, "nested_blocksize");
    packed.nested = {.centred = {.codes = bytes(part("absmax"), Partition(scales)),
                                 .levels = floats("nested_quant_map", 256),
                                 .scales = floats("nested_absmax", blocks_in(scales, block)),
                                 .block = block,
                                 .rows = 1,
                                 .columns = scales},
                     .means = at::tensor({static_cast<float>(field<double>(state, "nested_offset"))})};
    return packed;
  }

  /// The settings, which are JSON text in a tensor.
  [[nodiscard]] Json quant_state() const {
    constexpr const char* fp4 = "quant_state.bitsandbytes__fp4";
    const StoredTensor& stored = part(source_.parts.contains(fp4) ? fp4 : "quant_state.bitsandbytes__nf4");
    std::string text(stored.info.bytes(), ' ');
    stored.read(0, std::as_writable_bytes(std::span(text)));
    const Json state = parse_json(text, "its quant_state");
    return state.is_object() ? state : Json::object();
  }

  static int64_t block_size(const Json& state, const char* key) {
    const auto size = field<int64_t>(state, key);
    if (size >= 32 && size <= 4096 && (size & (size - 1)) == 0) return size;
    throw InputError(fmt::format("its {} is {}, but must be a power of two from 32 to 4096.", key, size),
                     belong_together);
  }

  /// A scale is a power of two, with a bias of 127.
  [[nodiscard]] PackedWeight mxfp4() const {
    const int64_t experts = spec_.shape.size() == 3 ? spec_.shape[0] : 1;
    PackedWeight packed = small_floats({experts, rows_ / experts, columns_ / 32, 16});
    packed.matrix.scales = all_bytes(part("_scales"), "U8", {experts, rows_ / experts, columns_ / 32}).flatten();
    packed.matrix.scale_levels = at::arange(-127, 129, at::kDouble).exp2().to(at::kFloat);
    return packed;
  }

  /// A scale is an FP8 number times a factor for the whole matrix, or divided by one.
  [[nodiscard]] PackedWeight nvfp4() const {
    PackedWeight packed = small_floats({rows_, columns_ / 2});
    packed.matrix.scales = all_bytes(part(".weight_scale"), "F8_E4M3", {rows_, columns_ / 16}).flatten();
    packed.matrix.scale_levels = format_.kind == SavedKind::modelopt_nvfp4
                                     ? fp8_levels() * floats(".weight_scale_2", 1)
                                     : fp8_levels() / floats(".weight_global_scale", 1);
    return packed;
  }

  /// Both formats have a byte's first code in its low bits.
  [[nodiscard]] PackedWeight small_floats(const std::vector<int64_t>& shape) const {
    check(source_.tensor, "U8", shape);
    PackedWeight packed = start(e2m1_levels());
    const Tensor codes = bytes(source_.tensor, partition_codes(packed.matrix, group_));
    for (uint8_t& pair : std::span(codes.data_ptr<uint8_t>(), codes.numel())) pair = pair << 4 | pair >> 4;
    packed.matrix.codes = codes;
    return packed;
  }

  [[nodiscard]] PackedWeight fp8() const {
    check(source_.tensor, "F8_E4M3", {rows_, columns_});
    PackedWeight packed = start(fp8_levels());
    const Tensor codes = packed.matrix.codes = bytes(source_.tensor, partition_codes(packed.matrix, group_));
    // The CPU's kernel would read these as 480.
    if ((codes.bitwise_and(127) == 127).any().item<bool>())
      throw InputError("some of its weights are NaN.", "Download the model again.");
    const int64_t height = format_.group_outputs > 0 ? format_.group_outputs : rows_;
    const int64_t tiles = blocks_in(rows_, height);
    const Tensor scales = floats(".weight_scale_inv", tiles * groups()).view({tiles, groups()});
    packed.matrix.scales = for_each_block(scales.index_select(0, at::arange(rows_).div(height, "floor"))).flatten();
    return packed;
  }

  /// Both have inputs by outputs, with eight codes in a word. GPTQ's are those of eight inputs, and AWQ's those of
  /// eight outputs, the even ones first.
  [[nodiscard]] PackedWeight with_zeros() const {
    const bool is_awq = format_.kind == SavedKind::awq;
    const auto by_output = [&](const StoredTensor& stored, int64_t height) {
      const Tensor numbers = nibbles(all_bytes(stored, "I32", {height, blocks_in(rows_, 8)}));
      return (is_awq ? numbers.view({height, -1, 2, 4}).mT().flatten(1) : numbers).t().narrow(0, 0, rows_);
    };
    const Tensor codes_OI =
        is_awq ? by_output(source_.tensor, columns_)
               : nibbles(all_bytes(source_.tensor, "I32", {columns_ / 8, rows_}).view({-1, rows_, 4})).transpose(0, 1);
    check_order_of_groups();

    PackedWeight packed = start(at::arange(16, at::kFloat));
    const Tensor pairs = codes_OI.reshape({-1, 2});
    const Range own = partition_codes(packed.matrix, group_).own();
    packed.matrix.codes = own.of(pairs.select(1, 0)).bitwise_left_shift(4).bitwise_or_(own.of(pairs.select(1, 1)));
    const Tensor scales = floats(".scales", groups() * rows_).view({groups(), rows_}).t();
    const Tensor zeros = by_output(part(".qzeros"), groups()).to(at::kFloat) + format_.zero_offset;
    packed.matrix.scales = at::stack({for_each_block(scales), for_each_block(zeros)}, 2).flatten();
    packed.matrix.has_zeros = true;
    return packed;
  }

  /// GPTQ also saves the group of each input, and a config need not admit that they are out of order.
  void check_order_of_groups() const {
    if (!source_.parts.contains(".g_idx")) return;
    const Tensor saved = all_bytes(part(".g_idx"), "I32", {columns_}).view(at::kInt);
    if (saved.equal(at::arange(columns_, at::kInt).div(group_inputs(), "floor"))) return;
    if (const auto count = saved.max().item<int64_t>() + 1; count != groups())
      throw InputError(fmt::format("it has {} groups of inputs, but \"group_size\" implies {}.", count, groups()),
                       belong_together);
    throw InputError("its inputs were grouped by their activations (\"desc_act\"), which Burnish does not support.",
                     "Use a checkpoint that was quantised without that, or the dense model with --load_in_4bit.");
  }

  [[nodiscard]] int64_t group_inputs() const { return format_.group_inputs > 0 ? format_.group_inputs : columns_; }
  [[nodiscard]] int64_t groups() const { return blocks_in(columns_, group_inputs()); }

  /// From outputs by groups to outputs by blocks.
  [[nodiscard]] Tensor for_each_block(const Tensor& numbers) const {
    return numbers.index_select(1, at::arange(0, columns_, block_for(format_, columns_)).div(group_inputs(), "floor"));
  }

  [[nodiscard]] const StoredTensor& part(const std::string& name) const {
    if (!source_.parts.contains(name))
      throw InputError(fmt::format("its part \"{}\" is missing.", name), belong_together);
    return source_.parts.at(name);
  }

  static void check(const StoredTensor& stored, std::string_view dtype, const std::vector<int64_t>& shape) {
    if (stored.info.dtype == dtype && stored.info.shape == shape) return;
    throw InputError(fmt::format("{} is {} of shape {}, but must be {} of shape {}.", in_quotes(stored.info.name),
                                 stored.info.dtype, stored.info.shape, dtype, shape),
                     belong_together);
  }

  static void check_size(const StoredTensor& stored, int64_t found, int64_t wanted) {
    if (found == wanted) return;
    throw InputError(fmt::format("{} has size {}, but must have {}.", in_quotes(stored.info.name), found, wanted),
                     belong_together);
  }

  static Tensor bytes(const StoredTensor& stored, const Partition& partition) {
    check_size(stored, stored.info.bytes(), partition.all().size());
    Tensor codes = at::empty({partition.own().size()}, at::kByte);
    stored.read(partition.own().begin, {static_cast<std::byte*>(codes.data_ptr()), codes.nbytes()});
    return codes;
  }

  /// The last dimension counts bytes.
  static Tensor all_bytes(const StoredTensor& stored, std::string_view dtype, std::vector<int64_t> shape) {
    check(stored, dtype, shape);
    shape.back() = -1;
    return bytes(stored, Partition(stored.info.bytes())).view(shape);
  }

  [[nodiscard]] Tensor floats(const std::string& name, int64_t count) const {
    Tensor values = read_tensor(part(name)).to(at::kFloat).flatten();
    check_size(part(name), values.numel(), count);
    return values;
  }

  const WeightSource& source_;
  const SavedFormat& format_;
  const WeightSpec& spec_;
  const Group& group_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

}  // namespace

std::string name_of_codes(const std::string& name, const SavedFormat& format) {
  return stem_of(name) + endings_of(format).codes;
}

std::optional<WeightSource> find_packed(const TensorFiles& files, const std::string& name, const SavedFormat& format) {
  const StoredTensor* codes = files.find(name_of_codes(name, format));
  if (codes == nullptr) return std::nullopt;
  WeightSource source{.tensor = *codes, .format = format};
  if (!format || format.kind == SavedKind::bitsandbytes) {
    source.format = {SavedKind::bitsandbytes};
    const std::string prefix = name + ".";
    const auto& all = files.tensors();
    for (auto part = all.lower_bound(prefix); part != all.end() && part->first.starts_with(prefix); ++part)
      source.parts[part->first.substr(prefix.size())] = part->second;
  }
  for (const char* ending : endings_of(format).parts) {
    if (const StoredTensor* part = files.find(stem_of(name) + ending)) source.parts[ending] = *part;
  }
  return source.parts.empty() ? std::nullopt : std::optional(source);
}

PackedWeight read_saved_codes(const WeightSource& source, const WeightSpec& spec, const Group& group) {
  return SavedCodes(source, spec, group).read();
}

int64_t packed_bytes(const SavedFormat& format, const WeightSpec& spec) {
  const auto [outputs, inputs] = outputs_and_inputs(spec);
  const int64_t count = outputs * inputs;
  const int64_t blocks = count / block_for(format, inputs);
  if (format.kind == SavedKind::fp8) return count + 4 * blocks;
  return count / 2 + (format.kind == SavedKind::gptq || format.kind == SavedKind::awq ? 8 : 1) * blocks;
}

}  // namespace burnish
