#include "io/formats/gguf.h"

#include <algorithm>
#include <array>
#include <bit>

#include <fmt/format.h>

#include "core/error.h"

namespace burnish::gguf {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t magic = 0x46554747;  // "GGUF"
constexpr uint32_t format_version = 3;
constexpr int64_t alignment = 32;

struct TypeRow {
  Type type;
  std::string_view name;
  BlockSize block;
};

constexpr std::array<TypeRow, 8> type_rows = {{{Type::f32, "f32", {1, 4}},
                                               {Type::f16, "f16", {1, 2}},
                                               {Type::bf16, "bf16", {1, 2}},
                                               {Type::q4_0, "q4_0", {32, 18}},
                                               {Type::q5_0, "q5_0", {32, 22}},
                                               {Type::q8_0, "q8_0", {32, 34}},
                                               {Type::q4_k, "q4_k", {256, 144}},
                                               {Type::q6_k, "q6_k", {256, 210}}}};

const TypeRow& row_of(Type type) {
  const auto found = std::ranges::find(type_rows, type, &TypeRow::type);
  require(found != type_rows.end(), "each type of tensor has a row");
  return *found;
}

/// The number by which a file names the type of a value. A list names that of its items too.
template <class T>
constexpr uint32_t tag = 9;
template <>
constexpr uint32_t tag<uint32_t> = 4;
template <>
constexpr uint32_t tag<int32_t> = 5;
template <>
constexpr uint32_t tag<float> = 6;
template <>
constexpr uint32_t tag<bool> = 7;
template <>
constexpr uint32_t tag<std::string> = 8;
constexpr uint32_t list_tag = tag<std::vector<float>>;

template <class T>
void append(std::string& out, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    append(out, uint64_t{value.size()});
    out += value;
  } else if constexpr (std::is_arithmetic_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof(T));
  } else {
    append(out, tag<typename T::value_type>);
    append(out, uint64_t{value.size()});
    for (const auto& item : value) append<typename T::value_type>(out, item);
  }
}

/// Reads a header front to back, in large pieces, since a vocabulary is a million small values.
class HeaderCursor {
 public:
  explicit HeaderCursor(const InputFile& file) : file_(file), size_(file.size()) {}

  [[nodiscard]] int64_t position() const { return position_; }

  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(fmt::format("{}: {}.", file_.path().string(), problem), "Export the model again.");
  }

  template <class T>
  T take() {
    if constexpr (std::is_same_v<T, std::string>) {
      return std::string(bytes(take<uint64_t>()));
    } else if constexpr (std::is_same_v<T, bool>) {
      return take<uint8_t>() != 0;
    } else {
      T value{};
      bytes(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
      return value;
    }
  }

  Value value() {
    const auto kind = take<uint32_t>();
    if (kind == tag<uint32_t>) return take<uint32_t>();
    if (kind == tag<float>) return take<float>();
    if (kind == tag<bool>) return take<bool>();
    if (kind == tag<std::string>) return take<std::string>();
    const uint32_t item = kind == list_tag ? take<uint32_t>() : list_tag;
    if (item == tag<int32_t>) return list<int32_t>();
    if (item == tag<float>) return list<float>();
    if (item == tag<bool>) return list<bool>();
    if (item == tag<std::string>) return list<std::string>();
    fail("its metadata has a type of value that Burnish does not write");
  }

 private:
  template <class T>
  std::vector<T> list() {
    std::vector<T> items;
    for (auto left = take<uint64_t>(); left > 0; --left) items.push_back(take<T>());
    return items;
  }

  std::string_view bytes(uint64_t count) {
    if (count > static_cast<uint64_t>(size_ - position_)) fail("it ends within its header");
    const int64_t start = position_;
    position_ += static_cast<int64_t>(count);
    if (const int64_t had = std::ssize(read_); position_ > had) {
      read_.resize(std::min(position_ + (1 << 20), size_));
      file_.read(had, std::as_writable_bytes(std::span(read_).subspan(had)));
    }
    return std::string_view(read_).substr(start, count);
  }

  const InputFile& file_;
  int64_t size_;
  std::string read_;
  int64_t position_ = 0;
};

}  // namespace

BlockSize block_size(Type type) { return row_of(type).block; }

std::string_view name_of(Type type) { return row_of(type).name; }

int64_t TensorEntry::bytes() const {
  const BlockSize block = block_size(type);
  int64_t values = 1;
  for (const int64_t size : shape) values *= size;
  return values / block.values * block.bytes;
}

std::string padding_after(int64_t bytes) { return std::string((alignment - bytes % alignment) % alignment, '\0'); }

std::string header(const Metadata& metadata, const std::vector<TensorEntry>& tensors) {
  std::string out;
  append(out, magic);
  append(out, format_version);
  append(out, uint64_t{tensors.size()});
  append(out, uint64_t{metadata.size()});
  for (const auto& [key, value] : metadata) {
    append(out, key);
    std::visit(
        [&]<class T>(const T& held) {
          append(out, tag<T>);
          append(out, held);
        },
        value);
  }
  int64_t offset = 0;
  for (const TensorEntry& tensor : tensors) {
    require(tensor.shape.back() % block_size(tensor.type).values == 0, "a tensor's rows are whole blocks");
    append(out, tensor.name);
    append(out, static_cast<uint32_t>(tensor.shape.size()));
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(), [&](int64_t size) { append(out, size); });
    append(out, static_cast<uint32_t>(tensor.type));
    append(out, offset);
    offset += tensor.bytes() + std::ssize(padding_after(tensor.bytes()));
  }
  return out + padding_after(std::ssize(out));
}

Reader::Reader(Path path) : file_(std::move(path)) {
  HeaderCursor cursor(file_);
  if (cursor.take<uint32_t>() != magic || cursor.take<uint32_t>() != format_version)
    cursor.fail("it is no GGUF file of version 3");
  auto tensors = cursor.take<uint64_t>();
  for (auto left = cursor.take<uint64_t>(); left > 0; --left) {
    const auto key = cursor.take<std::string>();
    metadata_[key] = cursor.value();
  }
  for (; tensors > 0; --tensors) {
    TensorEntry entry{.name = cursor.take<std::string>()};
    for (auto left = cursor.take<uint32_t>(); left > 0; --left)
      entry.shape.insert(entry.shape.begin(), cursor.take<int64_t>());
    entry.type = static_cast<Type>(cursor.take<uint32_t>());
    if (std::ranges::count(type_rows, entry.type, &TypeRow::type) == 0)
      cursor.fail("it has a type of tensor that Burnish does not write");
    offsets_[entry.name] = cursor.take<int64_t>();
    tensors_[entry.name] = entry;
  }
  for (auto& [name, offset] : offsets_) {
    offset += cursor.position() + std::ssize(padding_after(cursor.position()));
    if (offset + tensors_.at(name).bytes() > file_.size()) cursor.fail("it ends within the tensor " + name);
  }
}

void Reader::read(const std::string& tensor, int64_t start, std::span<std::byte> bytes) const {
  require(start + std::ssize(bytes) <= tensors_.at(tensor).bytes(), "a read stays within its tensor");
  file_.read(offsets_.at(tensor) + start, bytes);
}

}  // namespace burnish::gguf
