#pragma once

#include <memory>

#include "data/forms/row_schema.h"

namespace burnish {

/// The schema that an entry of Axolotl's `datasets` describes by its "type". `keys` are the entry's, less those that
/// say where the rows are. Throws InputError for a type or a key that cannot be used.
std::unique_ptr<RowSchema> axolotl_schema(const Json& keys);

/// The kinds of types. Each reads the keys that it has a use for, and refuses the others.
std::unique_ptr<RowSchema> axolotl_chats(const Json& keys);
std::unique_ptr<RowSchema> axolotl_preferences(const Json& keys, std::vector<std::string> prompt_columns);
std::unique_ptr<RowSchema> axolotl_instructions(const Json& formats);
std::unique_ptr<RowSchema> axolotl_texts(const Json& keys);

/// Completes a row that was `made` from some columns of another: it marks it, and lists the text that was not `read`.
Json marked_as_axolotl(Json made, const Json& row, const std::vector<std::string>& read);

}  // namespace burnish
