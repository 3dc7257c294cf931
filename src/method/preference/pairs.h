#pragma once

#include <string>

#include "engine/batch.h"

namespace burnish {

/// See StepResult. Empty unless no pair shows a preference.
inline std::string idle_cause_of_pairs(Examples pairs) {
  for (size_t i = 0; i < pairs.size(); i += 2) {
    if (pairs[i]->tokens != pairs[i + 1]->tokens) return "";
  }
  return "Chosen and rejected were the same in every pair. Check the rows, and max_length.";
}

}  // namespace burnish
