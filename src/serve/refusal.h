#pragma once

#include <string>

#include "core/error.h"

namespace burnish {

/// A request that gets an error with this HTTP status. Any other InputError has 400.
class Refusal : public InputError {
 public:
  Refusal(int http_status, const std::string& problem, const std::string& remedy = "")
      : InputError(problem, remedy), status(http_status) {}

  int status;
};

}  // namespace burnish
