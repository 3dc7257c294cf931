#include "io/formats/torch_file.h"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/files/bytes.h"
#include "io/formats/pickle.h"
#include "io/formats/zip.h"

namespace burnish {
namespace {

using Kind = Pickled::Kind;
/// The bytes of each storage, by its key.
using Storages = std::map<std::string_view, std::string_view>;

constexpr size_t max_dimensions = 8;
constexpr size_t max_name_bytes = 1024;
constexpr auto storage_types = std::to_array<std::pair<std::string_view, const char*>>({{"FloatStorage", "F32"},
                                                                                        {"HalfStorage", "F16"},
                                                                                        {"BFloat16Storage", "BF16"},
                                                                                        {"DoubleStorage", "F64"},
                                                                                        {"LongStorage", "I64"},
                                                                                        {"IntStorage", "I32"},
                                                                                        {"ShortStorage", "I16"},
                                                                                        {"CharStorage", "I8"},
                                                                                        {"ByteStorage", "U8"},
                                                                                        {"BoolStorage", "BOOL"}});

/// A tensor as the pickle describes it, in elements.
struct View {
  TensorInfo info;
  std::string_view storage;
  int64_t start = 0;
  std::vector<int64_t> strides;
};

[[noreturn]] void refuse_object(const Pickled& value) {
  const Pickled& named = value.kind == Kind::call ? *value.items[0] : value;
  if (named.kind != Kind::global) throw InputError("it is not what torch.save writes for a model's weights.");
  throw InputError(fmt::format("it needs Python's {}, and Burnish runs no code from a model.",
                               in_quotes(fmt::format("{}.{}", named.module, named.text))),
                   "If you trust the file, load it in Python and call save_pretrained.");
}

const Pickled& expect(const Pickled& value, Kind kind, size_t least_items = 0) {
  if (value.kind != kind || value.items.size() < least_items) refuse_object(value);
  return value;
}
const Pickled& expect(Pickled&&, Kind, size_t = 0) = delete;

int64_t size_of(const Pickled& value) {
  if (expect(value, Kind::integer).number < 0) refuse_object(value);
  return value.number;
}

std::vector<int64_t> sizes_of(const Pickled& list) {
  if (expect(list, Kind::sequence).items.size() > max_dimensions) refuse_object(list);
  std::vector<int64_t> sizes(list.items.size());
  std::ranges::transform(list.items, sizes.begin(), [](const Pickled* item) { return size_of(*item); });
  return sizes;
}

/// Null unless the value is a call of that function of torch._utils.
const Pickled* arguments_of(const Pickled& value, std::string_view function, size_t least) {
  if (value.kind != Kind::call || !value.items[0]->names("torch._utils", function)) return nullptr;
  return &expect(*value.items[1], Kind::sequence, least);
}

View view_of(std::string_view name, const Pickled& value) {
  const Pickled* parameter = arguments_of(value, "_rebuild_parameter", 1);
  const Pickled& tensor = parameter != nullptr ? *parameter->items[0] : value;
  const Pickled* arguments = arguments_of(tensor, "_rebuild_tensor_v2", 4);
  if (arguments == nullptr) refuse_object(tensor);
  const Pickled& id = expect(*expect(*arguments->items[0], Kind::persistent).items[0], Kind::sequence, 5);
  const auto* type =
      std::ranges::find_if(storage_types, [&](const auto& known) { return id.items[1]->names("torch", known.first); });
  if (type == storage_types.end()) refuse_object(*id.items[1]);
  return {{std::string(name), type->second, sizes_of(*arguments->items[2])},
          expect(*id.items[2], Kind::text).text,
          size_of(*arguments->items[1]),
          sizes_of(*arguments->items[3])};
}

std::vector<View> views_of(const Pickled& state) {
  std::vector<View> views;
  for (size_t i = 0; i < expect(state, Kind::dict).items.size(); i += 2) {
    const std::string_view name = expect(*state.items[i], Kind::text).text;
    if (name.size() > max_name_bytes) refuse_object(state);
    try {
      views.push_back(view_of(name, *state.items[i + 1]));
    } catch (const InputError& error) {
      throw error.at("tensor " + in_quotes(name));
    }
  }
  return views;
}

std::vector<View> read_zip(std::string_view bytes, Storages& storages) {
  std::string_view state;
  for (const auto& [path, content] : stored_zip_entries(bytes)) {
    // All is in one folder, of any name.
    const std::string_view name = path.substr(path.find('/') + 1);
    if (name == "data.pkl") state = content;
    if (name.starts_with("data/")) storages[name.substr(5)] = content;
    if (name == "byteorder" && content != "little") throw InputError("it is big-endian.", "Save it again on x86-64.");
  }
  return views_of(Unpickler(state).next());
}

/// Before PyTorch 1.6: three pickles of preamble, the state, the storages' keys, and each storage after its length.
std::vector<View> read_legacy(std::string_view bytes, Storages& storages) {
  Unpickler pickles(bytes);
  for (int preamble = 0; preamble < 3; ++preamble) pickles.next();
  std::vector<View> views = views_of(pickles.next());
  std::map<std::string_view, int64_t> element_bytes;
  for (const View& view : views) element_bytes[view.storage] = TensorInfo{.dtype = view.info.dtype}.bytes();
  const Pickled& keys = expect(pickles.next(), Kind::sequence);
  std::string_view rest = pickles.rest();
  for (const Pickled* key : keys.items) {
    uint64_t count = 0;
    const int64_t each = element_bytes[key->text];
    if (rest.size() < sizeof count) break;
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&count), sizeof count));
    if (each == 0 || count > rest.size() / each) break;
    storages[key->text] = rest.substr(0, count * each);
    rest.remove_prefix(count * each);
  }
  return views;
}

/// How many elements lie from its first to its last. An expanded tensor, which has more than that, is refused.
int64_t reach_of(const View& view) {
  const std::vector<int64_t>& shape = view.info.shape;
  if (view.info.bytes() == 0) return 0;
  int64_t reach = 1;
  bool is_wrong = view.strides.size() != shape.size();
  for (size_t i = 0; !is_wrong && i < shape.size(); ++i) {
    int64_t step = 0;
    is_wrong =
        __builtin_mul_overflow(shape[i] - 1, view.strides[i], &step) || __builtin_add_overflow(reach, step, &reach);
  }
  if (is_wrong || reach < view.info.bytes() / TensorInfo{.dtype = view.info.dtype}.bytes())
    throw InputError("its strides do not fit its shape.");
  return reach;
}

bool is_contiguous(const View& view) {
  if (view.info.bytes() == 0) return true;
  int64_t expected = 1;
  for (size_t i = view.strides.size(); i-- > 0; expected *= view.info.shape[i]) {
    if (view.info.shape[i] > 1 && view.strides[i] != expected) return false;
  }
  return true;
}

}  // namespace

std::vector<StoredTensor> list_torch_file(const std::shared_ptr<const InputFile>& file) {
  const Bytes mapped(*file);
  const std::string_view bytes = mapped.view();
  Storages storages;
  std::vector<StoredTensor> tensors;
  for (const View& view : bytes.starts_with("PK") ? read_zip(bytes, storages) : read_legacy(bytes, storages)) {
    try {
      const int64_t each = TensorInfo{.dtype = view.info.dtype}.bytes();
      const auto storage = storages.find(view.storage);
      if (storage == storages.end() || reach_of(view) > std::ssize(storage->second) / each - view.start)
        throw InputError("its values are missing or cut short.");
      const bool is_plain = is_contiguous(view);
      if (!is_plain && view.strides.size() > 2) {
        throw InputError("it is a permuted view of three or more dimensions.", "Call save_pretrained on the model.");
      }
      tensors.push_back({view.info, file, storage->second.begin() - bytes.begin() + view.start * each,
                         is_plain ? std::vector<int64_t>() : view.strides});
    } catch (const InputError& error) {
      throw error.at("tensor " + in_quotes(view.info.name));
    }
  }
  return tensors;
}

}  // namespace burnish
