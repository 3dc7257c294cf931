#pragma once

#include <string>
#include <vector>

#include "core/error.h"
#include "io/formats/json.h"

namespace burnish {

/// A row that the other tool leaves out with a warning, and so Burnish does too.
class UnusableRow : public InputError {
 public:
  using InputError::InputError;
};

/// Another tool's description of how a set's rows are written.
class RowSchema {
 public:
  virtual ~RowSchema() = default;

  /// The columns that it reads, and that the set should thus have.
  [[nodiscard]] virtual std::vector<std::string> columns() const = 0;

  /// The row in one of the forms that the methods read. Throws InputError for a row that is not as described.
  [[nodiscard]] virtual Json translate(const Json& row) const = 0;
};

}  // namespace burnish
