#include "store/weight_source.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/files/digest.h"
#include "store/saved_formats.h"

namespace burnish {
namespace {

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

/// Some elements of the transpose of a matrix, or of each matrix of a stack. A run of them is spread over all of one.
Tensor read_transposed(const StoredTensor& stored, Range range) {
  const int64_t rows = stored.info.shape.end()[-2];
  const int64_t size = rows * stored.info.shape.back();
  const Range around{range.begin / size * size, (range.end + size - 1) / size * size};
  const Tensor matrices = read_run(stored, around, dtype_of(stored)).view({around.size() / size, rows, size / rows});
  return matrices.mT().flatten().narrow(0, range.begin - around.begin, range.size()).contiguous();
}

/// A stack goes an expert at a time, which bounds the scratch space.
Tensor widened(const PackedWeight& packed, const WeightSpec& spec) {
  const Matrix whole = packed.view();
  if (spec.shape.size() == 2) return whole.dense();
  Tensor stack = at::empty(spec.shape, at::kFloat);
  const int64_t count = std::max(spec.shape[0], packed.matrix.members);
  for (int64_t i = 0; i < count; ++i) {
    const Tensor part = whole.slice({i, count, 0, packed.matrix.rows / count}, packed.transposed).dense();
    stack.view({count, part.size(0), part.size(1)})[i].copy_(part);
  }
  return stack;
}

}  // namespace

WeightSource WeightSource::find(const TensorFiles& files, const std::string& name, const WeightSpec& spec,
                                const SavedFormat& format) {
  if (auto packed = spec.shape.size() > 1 ? find_packed(files, name, format) : std::nullopt) return *packed;
  WeightSource source{files.at(name, spec.shape)};
  dtype_of(source.tensor);
  return source;
}

WeightSource WeightSource::of_stack(std::vector<WeightSource> members) {
  WeightSource stack = members[0];
  for (const WeightSource& member : members) {
    stack.is_mixed =
        stack.is_mixed || !std::ranges::equal(std::views::keys(member.parts), std::views::keys(stack.parts));
    if (member.tensor.info.dtype != stack.tensor.info.dtype) stack.tensor.info.dtype = "F32";
  }
  if (stack.is_mixed) stack = {.tensor = {.info = {.dtype = "F32"}}, .is_mixed = true};
  stack.members = std::move(members);
  return stack;
}

bool WeightSource::is_packed(const WeightSpec& spec, const Quantization& quantization) const {
  return !spec.trained && !is_mixed && spec.use != WeightUse::other && (quantization || format);
}

Tensor read_dense(const WeightSource& source, const WeightSpec& spec, Range range) {
  if (!source.members.empty()) {
    return read_members(range, spec.member(0).size(), source.format ? at::kFloat : dtype_of(source.tensor),
                        [&](size_t i, Range part) { return read_dense(source.members[i], spec.member(i), part); });
  }
  const bool is_past_table = source.parts.empty() && range.end > c10::multiply_integers(source.tensor.info.shape);
  if (!source.rows.empty() || is_past_table) return read_table_rows(source, range);
  if (source.parts.empty()) return read_run(source.tensor, range, dtype_of(source.tensor));
  return range.of(widened(read_packed(source, spec, at::kFloat, {}), spec).flatten()).clone();
}

PackedWeight read_packed(const WeightSource& source, const WeightSpec& spec, DType dtype,
                         const Quantization& quantization, const Group& group) {
  if (!source.members.empty()) {
    return stack_members(
        spec, [&](size_t i) { return read_packed(source.members[i], spec.member(i), dtype, quantization); }, group);
  }
  if (source.parts.empty()) {
    const auto read = [&](Range range) {
      if (spec.use == WeightUse::linear) return read_dense(source, spec, range).to(dtype);
      return read_transposed(source.tensor, range).to(dtype);
    };
    return quantize(spec, read, quantization, group);
  }
  try {
    return read_saved_codes(source, spec, group);
  } catch (const InputError& error) {
    throw error.at(
        fmt::format("{}: tensor {}", source.tensor.file->path().string(), in_quotes(source.tensor.info.name)));
  }
}

PackedWeight read_packed_experts(const WeightSource& source, const WeightSpec& spec, ExpertRange experts, DType dtype,
                                 const Quantization& quantization, const Group& group) {
  const auto [first, count] = experts;
  if (!source.members.empty()) {
    const int64_t each = std::ssize(spec.members) / spec.experts;
    WeightSpec part = spec;
    part.shape = spec.shape_for(count);
    part.members.assign(spec.members.begin() + first * each, spec.members.begin() + (first + count) * each);
    const auto read = [&, before = first * each](size_t i) {
      return read_packed(source.members[before + i], part.member(i), dtype, quantization);
    };
    return stack_members(part, read, group);
  }
  // Nested scales depend on all of a tensor, so it is quantised whole, and they are kept expanded.
  const Matrix whole = read_packed(source, spec, dtype, quantization).view();
  const int64_t height = whole.quantized()->rows / spec.experts;
  Quantized part = whole.quantized()->some_rows(first * height, count * height);
  part.codes = partition_codes(part, group).own().of(part.codes).clone();
  return {.matrix = part, .transposed = whole.transposed()};
}

Tensor read_weight(const WeightSource& source, const WeightSpec& spec, DType dtype, const Quantization& quantization) {
  if (source.is_packed(spec, quantization)) return widened(read_packed(source, spec, dtype, quantization), spec);
  return read_dense(source, spec, {0, spec.size()}).view(spec.shape);
}

DType frozen_dtype(const WeightSpec& spec, DType saved, DType dtype) {
  if (spec.is_exact) return at::kFloat;
  const bool is_matrix = spec.shape.size() == 2 || spec.use != WeightUse::other;
  return dtype == at::kFloat && c10::elementSize(saved) == 2 && is_matrix ? saved : dtype;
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
