#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/options.h"
#include "data/dataset.h"
#include "data/examples/formatter.h"
#include "data/examples/preference_row.h"
#include "data/examples/truncation.h"
#include "data/splits.h"

namespace burnish {

struct PreferenceDataOptions {
  PreferenceForm form = PreferenceForm::pairs;
  SplitOptions splits;
  std::optional<int64_t> max_length = 1024;
  Truncation truncation_mode = Truncation::keep_start;
  std::optional<int64_t> max_prompt_length;
  std::optional<int64_t> max_completion_length;

  /// Declares only the options that apply to `form`.
  void declare(OptionTable& table);
};

/// Reads, tokenises, masks and truncates the rows for preference training. Every example has a target. The two of a
/// pair have the same tokens before their targets, unless the form is `whole_pairs` or they were cut by `keep_end`.
Splits load_preference_data(const PreferenceDataOptions& options, const Formatter& formatter,
                            const DataRequest& request);

/// KTO's mismatched pairs: each labelled example's prompt with the completion of the one before it, cyclically.
std::vector<Example> mismatched(std::span<const Example* const> examples, std::optional<int64_t> max_length);

/// Every row of a file, in its order and uncut, in the form of `whole_pairs`: two examples for a pair, and one for
/// "text", "messages", or "prompt" and "completion".
Dataset load_rows_to_score(SplitInput input, const Formatter& formatter);

}  // namespace burnish
