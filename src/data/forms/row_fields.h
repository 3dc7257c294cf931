#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "io/formats/json.h"

// The fields that rows of every method share. A field of the wrong form is an InputError that names it.

namespace burnish {

/// The error for a field that is missing or is not `wanted`.
InputError wrong_field(const Json& object, std::string_view key, std::string_view wanted);

/// `the columns "a", "b"`, for a message.
std::string columns_of(const Json& row);

/// The error for a row that has none of the `accepted` forms. It lists the row's columns.
InputError unknown_form(const Json& row, std::string_view accepted);

/// The error for an image or a sound. `found` is a clause that says where it is.
InputError only_text(std::string_view found);

/// Whether a column or a key of this name holds images, sound or video.
bool names_media(std::string_view key);

/// Whether it names what describes a row or a message, and is no part of it.
bool names_metadata(std::string_view key);

/// Whether it is missing, null or empty text.
bool is_blank(const Json& row, std::string_view key);

const std::string& text_field(const Json& row, std::string_view key);

/// A list or an object, which table formats may have stored as JSON text. Null when the field is missing or empty.
Json structured_field(const Json& row, std::string_view key, Json::value_t type, std::string_view wanted);

/// Under this key, a row that was made from another lists the columns of that one which it has passed over.
constexpr std::string_view passed_over_key = "burnish/passed_over";

/// A row that was made by one of Axolotl's types has true under this key, and is tokenised and masked as it is there.
constexpr std::string_view axolotl_key = "burnish/as_axolotl";

/// The columns that hold text, and are not metadata.
std::vector<std::string> text_columns(const Json& row);

/// Those of them that are neither among those `read`, nor those of every chat.
std::vector<std::string> unread_columns(const Json& row, std::initializer_list<std::string_view> read);

/// Throws if one of the `unread` columns is by its name a part of the example, such as its context or its reasoning,
/// and no column that is read has its text. Without it, the row would teach something else.
void refuse_lost_parts(const Json& row, const std::vector<std::string>& unread);

}  // namespace burnish
