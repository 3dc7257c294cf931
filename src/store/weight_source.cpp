#include "store/weight_source.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/files/digest.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

constexpr const char* belong_together = "Check that these weights and the config belong together.";

int64_t blocks_in(int64_t count, int64_t block) { return (count + block - 1) / block; }

/// The parts of one 4-bit weight, each checked against the size that the others imply.
class BitsAndBytesReader {
 public:
  explicit BitsAndBytesReader(const WeightSource& source) : source_(source) {}

  [[nodiscard]] PackedWeight read(const WeightSpec& spec, const Group& group) const {
    const auto [rows, columns] = outputs_and_inputs(spec);
    const Json state = read_state();
    if (const Json shape = state.value("shape", Json()); shape != Json({rows, columns})) {
      throw InputError(fmt::format("it has shape {}, but must have [{},{}].", to_line(shape), rows, columns),
                       belong_together);
    }

    PackedWeight packed{.matrix = {.levels = floats("quant_map", 16),
                                   .block = block_size(state, "blocksize"),
                                   .rows = rows,
                                   .columns = columns},
                        .transposed = spec.use == WeightUse::transposed_linear};
    packed.matrix.codes = bytes(source_.tensor, partition_codes(packed.matrix, group));
    const int64_t scales = blocks_in(rows * columns, packed.matrix.block);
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
                     .mean = static_cast<float>(field<double>(state, "nested_offset"))};
    return packed;
  }

 private:
  [[nodiscard]] const StoredTensor& part(const std::string& name) const {
    if (!source_.parts.contains(name))
      throw InputError(fmt::format("its part \"{}\" is missing.", name), belong_together);
    return source_.parts.at(name);
  }

  /// The settings, which are JSON text in a tensor.
  [[nodiscard]] Json read_state() const {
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

  static void check_size(const StoredTensor& stored, int64_t found, int64_t wanted) {
    if (found == wanted) return;
    throw InputError(fmt::format("{} has size {}, but must have {}.", in_quotes(stored.info.name), found, wanted),
                     belong_together);
  }

  /// For FSDP's sake, codes are sometimes saved under a float type. The bytes are the same.
  static Tensor bytes(const StoredTensor& stored, const Partition& partition) {
    check_size(stored, stored.info.bytes(), partition.all().size());
    Tensor codes = at::empty({partition.own().size()}, at::kByte);
    stored.read(partition.own().begin, {static_cast<std::byte*>(codes.data_ptr()), codes.nbytes()});
    return codes;
  }

  [[nodiscard]] Tensor floats(const std::string& name, int64_t count) const {
    Tensor values = read_tensor(part(name)).to(at::kFloat).flatten();
    check_size(part(name), values.numel(), count);
    return values;
  }

  const WeightSource& source_;
};

/// A piece at a time, since no rank may hold a whole table.
Tensor mean_row(const StoredTensor& table) {
  constexpr int64_t piece = 256;
  const int64_t rows = table.info.shape[0];
  const int64_t width = table.info.shape[1];
  const Tensor sum = at::zeros({width}, at::kDouble);
  for (int64_t row = 0; row < rows; row += piece) {
    const Range range{row * width, std::min(row + piece, rows) * width};
    sum.add_(read_run(table, range, dtype_of(table)).view({-1, width}).sum(0, false, at::kDouble));
  }
  return (sum / rows).to(dtype_of(table));
}

Tensor read_table_rows(const WeightSource& source, Range range) {
  const StoredTensor& table = source.tensor;
  const int64_t width = table.info.shape[1];
  const int64_t stored = table.info.shape[0] * width;
  Tensor values = at::empty({range.size()}, dtype_of(table));
  Tensor mean;
  for (int64_t at = range.begin, count = 0; at < range.end; at += count) {
    const int64_t from = source.rows.empty() ? at : source.rows[at / width] * width + at % width;
    count = std::min(range.end - at, source.rows.empty() && from < stored ? stored - from : width - at % width);
    if (from >= stored && !mean.defined()) mean = mean_row(table);
    values.narrow(0, at - range.begin, count)
        .copy_(from < stored ? read_run(table, {from, from + count}, dtype_of(table))
                             : mean.narrow(0, at % width, count));
  }
  return values;
}

}  // namespace

WeightSource WeightSource::find(const TensorFiles& files, const std::string& name, const WeightSpec& spec) {
  WeightSource source;
  const std::string prefix = name + ".";
  if (spec.shape.size() == 2 && files.find(name) != nullptr) {
    const auto& all = files.tensors();
    for (auto part = all.lower_bound(prefix); part != all.end() && part->first.starts_with(prefix); ++part) {
      source.parts[part->first.substr(prefix.size())] = part->second;
    }
  }
  source.tensor = source.parts.empty() ? files.at(name, spec.shape) : *files.find(name);
  if (source.parts.empty()) dtype_of(source.tensor);
  return source;
}

bool WeightSource::is_packed(const WeightSpec& spec, const Quantization& quantization) const {
  return !spec.trained && spec.use != WeightUse::other && (quantization || !parts.empty());
}

Tensor read_dense(const WeightSource& source, const WeightSpec& spec, Range range) {
  const bool is_past_table = source.parts.empty() && range.end > c10::multiply_integers(source.tensor.info.shape);
  if (!source.rows.empty() || is_past_table) return read_table_rows(source, range);
  if (source.parts.empty()) return read_run(source.tensor, range, dtype_of(source.tensor));
  return range.of(read_packed(source, spec, at::kFloat, {}).view().dense().flatten()).clone();
}

PackedWeight read_packed(const WeightSource& source, const WeightSpec& spec, DType dtype,
                         const Quantization& quantization, const Group& group) {
  if (source.parts.empty()) {
    const auto read = [&](Range range) {
      if (spec.use == WeightUse::linear) return read_dense(source, spec, range).to(dtype);
      // A run of outputs is spread over the whole of a transposed tensor.
      return range.of(read_tensor(source.tensor).t().flatten()).contiguous().to(dtype);
    };
    return quantize(spec, read, quantization, group);
  }
  try {
    return BitsAndBytesReader(source).read(spec, group);
  } catch (const InputError& error) {
    throw error.at(
        fmt::format("{}: tensor {}", source.tensor.file->path().string(), in_quotes(source.tensor.info.name)));
  }
}

Tensor read_weight(const WeightSource& source, const WeightSpec& spec, DType dtype, const Quantization& quantization) {
  if (source.is_packed(spec, quantization)) return read_packed(source, spec, dtype, quantization).view().dense();
  return read_dense(source, spec, {0, c10::multiply_integers(spec.shape)}).view(spec.shape);
}

DType frozen_dtype(const WeightSpec& spec, DType saved, DType dtype) {
  if (spec.is_exact) return at::kFloat;
  return dtype == at::kFloat && c10::elementSize(saved) == 2 && spec.shape.size() == 2 ? saved : dtype;
}

namespace {

void add_bytes(Digest& digest, const StoredTensor& tensor) {
  std::vector<std::byte> piece(std::min<int64_t>(tensor.info.bytes(), 1 << 22));
  for (int64_t done = 0; done < tensor.info.bytes(); done += std::ssize(piece)) {
    const auto bytes = std::span(piece).first(std::min(std::ssize(piece), tensor.info.bytes() - done));
    tensor.read(done, bytes);
    digest.add(bytes);
  }
}

}  // namespace

std::string digest_of(std::string_view text, const std::vector<const WeightSource*>& sources) {
  Digest all(Digest::Kind::sha256);
  all.add(text);
  for (const WeightSource* source : sources) {
    add_bytes(all, source->tensor);
    for (const auto& [name, part] : source->parts) add_bytes(all, part);
  }
  return std::move(all).finish();
}

}  // namespace burnish
