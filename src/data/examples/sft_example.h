#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/options.h"
#include "data/examples/formatter.h"
#include "data/rows.h"
#include "io/formats/json.h"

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

enum class SftForm { text, prompt_completion, conversation, tokens };

/// A row at its full length, with what the user may need to be told about it.
struct SftExample {
  /// One, or the branches of a chat. None for a row that is labelled as a bad answer.
  Row examples;
  SftForm form = SftForm::text;
  int64_t line = 0;
  /// Whether a text that is too long goes on in further rows.
  bool is_split = false;
  /// Whether it gives one of its messages a weight of 0.
  bool has_context_messages = false;
  /// KTO would take that for a bad answer, but it may as well be a class.
  bool has_label_zero = false;
  /// Whether a sampler's length limit ended it, so that it must not teach the model to stop there.
  bool is_cut_off = false;
  std::string unusual_role;
  std::vector<std::string> unread_columns;
};

/// Tokenises and masks one row. Throws InputError, naming the field, for a bad one.
SftExample make_sft_example(const Json& row, int64_t line, const SftRowOptions& options, const Formatter& formatter);

}  // namespace burnish
