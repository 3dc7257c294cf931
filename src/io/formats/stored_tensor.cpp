#include "io/formats/stored_tensor.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/files/bytes.h"

namespace burnish {
namespace {

int64_t element_bytes(const std::string& dtype) {
  if (dtype == "BOOL" || dtype == "U8" || dtype == "I8" || dtype.starts_with("F8_")) return 1;
  if (dtype == "BF16" || dtype == "F16" || dtype == "I16" || dtype == "U16") return 2;
  if (dtype == "F32" || dtype == "I32" || dtype == "U32") return 4;
  if (dtype == "F64" || dtype == "I64" || dtype == "U64") return 8;
  throw InputError(fmt::format("the type {} is not known.", in_quotes(dtype)), "Save the weights in bf16 or fp32.");
}

}  // namespace

int64_t TensorInfo::bytes() const {
  int64_t total = element_bytes(dtype);
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(total, size, &total)) throw InputError("its shape is impossibly large.");
  }
  return total;
}

void StoredTensor::read(int64_t start, std::span<std::byte> bytes) const {
  if (strides.empty()) return file->read(offset + start, bytes);
  const Bytes mapped(*file);
  const int64_t each = element_bytes(info.dtype);
  const int64_t columns = info.shape.back();
  require(start % each == 0 && bytes.size() % each == 0, "whole elements are read");
  for (int64_t done = 0, index = start / each; done < std::ssize(bytes); done += each, ++index) {
    const int64_t element = index / columns * strides.front() + index % columns * strides.back();
    mapped.view().copy(reinterpret_cast<char*>(&bytes[done]), each, offset + element * each);
  }
}

}  // namespace burnish
