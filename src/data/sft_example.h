#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/example.h"
#include "core/options.h"
#include "data/formatter.h"
#include "io/json.h"

namespace burnish {

/// Which fields of a row are read, and which of their tokens are targets.
struct SftRowOptions {
  std::string dataset_text_field = "text";
  std::optional<bool> completion_only_loss;
  bool assistant_only_loss = false;
  /// Earlier answers stay targets until the row is cut, which needs to know the turns.
  bool mask_history = false;

  void declare(OptionTable& table);
};

enum class SftForm { text, prompt_completion, conversation };

/// A row's example at its full length, with what the user may need to be told about it.
struct SftExample {
  Example example;
  SftForm form = SftForm::text;
  /// A role that the chat template may leave out without a word.
  std::optional<std::string> unusual_role;
};

/// Tokenises and masks one row. Throws InputError, naming the field, for a bad one.
SftExample make_sft_example(const Json& row, int64_t line, const SftRowOptions& options, const Formatter& formatter);

}  // namespace burnish
