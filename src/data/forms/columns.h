#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "data/forms/row_schema.h"

namespace burnish {

/// Brings the columns of a data set to the names and forms that the methods read.
struct Columns {
  /// Our name for a column, and the data set's.
  std::vector<std::pair<std::string, std::string>> renamed;
  /// With any, all others are left out.
  std::vector<std::string> kept;
  /// Left out of the row and of its messages, before anything else.
  std::vector<std::string> ignored;
  /// Those that other options name.
  std::vector<std::string> named;
  /// Without it, a row's form is told from its columns.
  std::shared_ptr<const RowSchema> schema;

  /// Adds "ours=theirs", or a JSON object of such pairs. Throws InputError for other text.
  void rename(const std::string& item);

  /// The names by which a table's header is recognised.
  [[nodiscard]] std::vector<std::string> known_names() const;
  /// Also gives an Alpaca row its "prompt" and "completion". Throws InputError when a column is missing, or holds
  /// images or sound.
  [[nodiscard]] Json apply(Json row) const;
};

}  // namespace burnish
