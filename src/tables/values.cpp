#include "tables/values.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/visit_array_inline.h>

#include "core/error.h"
#include "io/files/encoding.h"

namespace burnish {
namespace {

Json text_or_null(std::string_view bytes) {
  return find_invalid_utf8(bytes) == std::string_view::npos ? Json(bytes) : Json();
}

Json object_at(const arrow::StructArray& array, int64_t index) {
  Json object = Json::object();
  for (int i = 0; i < array.num_fields(); ++i) {
    const std::string& name = array.type()->field(i)->name();
    if (!array.field(i)->IsNull(index) || name == "content") object[name] = value_at(*array.field(i), index);
  }
  return object;
}

template <class Array>
Json typed_value_at(const Array& array, int64_t index) {
  using Type = Array::TypeClass;
  if constexpr (arrow::is_boolean_type<Type>() || arrow::is_integer_type<Type>() ||
                std::is_same_v<Type, arrow::FloatType> || std::is_same_v<Type, arrow::DoubleType>) {
    return array.Value(index);
  } else if constexpr (arrow::is_base_binary_type<Type>() || arrow::is_binary_view_like_type<Type>()) {
    return text_or_null(array.GetView(index));
  } else if constexpr (requires { array.value_offset(index) + array.values()->length(); }) {
    Json list = Json::array();
    for (int64_t i = 0; i < array.value_length(index); ++i)
      list.push_back(value_at(*array.values(), array.value_offset(index) + i));
    return list;
  } else if constexpr (std::is_same_v<Type, arrow::StructType>) {
    return object_at(array, index);
  } else if constexpr (std::is_same_v<Type, arrow::DictionaryType>) {
    return value_at(*array.dictionary(), array.GetValueIndex(index));
  } else {
    return array.GetScalar(index).ValueOrDie()->ToString();
  }
}

struct Reader {
  template <class Array>
  arrow::Status Visit(const Array& array) {  // NOLINT(readability-identifier-naming): Arrow calls it.
    if constexpr (!std::is_same_v<Array, arrow::ExtensionArray>) {
      value = typed_value_at(array, index);
    } else if (value = value_at(*array.storage(), index); array.extension_type()->extension_name() == "arrow.json") {
      // `datasets` stores columns of mixed form so.
      value = parse_json(value.get<std::string>(), "a column of JSON");
    }
    return arrow::Status::OK();
  }

  int64_t index = 0;
  Json value;
};

}  // namespace

Json value_at(const arrow::Array& array, int64_t index) {
  if (array.IsNull(index)) return nullptr;
  Reader reader{index};
  if (const arrow::Status status = arrow::VisitArrayInline(array, &reader); !status.ok())
    throw InputError(status.message());
  return std::move(reader.value);
}

}  // namespace burnish
