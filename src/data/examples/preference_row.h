#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/examples/formatter.h"
#include "io/formats/json.h"

namespace burnish {

enum class PreferenceForm {
  /// For a reward model: {chosen, rejected}, each with its last token, which is scored, as its only target.
  whole_pairs,
  /// For DPO: {chosen, rejected}, with the answers as targets.
  pairs,
  /// For KTO: one example, desirable or not, with the answer as targets.
  labelled,
};

/// A row's examples at their full length, with what the user may need to be told about it.
struct PreferenceRow {
  Row examples;
  bool has_margin = false;
  /// The row names no prompt, and its answers start differently.
  bool lacks_prompt = false;
  std::string unusual_role;
  std::vector<std::string> unread_columns;
};

/// Tokenises and masks one row. A pair gives two examples in every form. Throws InputError, naming the field, for a
/// bad row.
PreferenceRow make_preference_row(const Json& row, int64_t line, PreferenceForm form, const Formatter& formatter);

/// A pair, or one text or chat, in the form of `whole_pairs`.
Row make_row_to_score(const Json& row, int64_t line, const Formatter& formatter);

}  // namespace burnish
