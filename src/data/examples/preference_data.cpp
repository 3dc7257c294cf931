#include "data/examples/preference_data.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/examples/row_warnings.h"
#include "data/examples/targets.h"
#include "data/readers/origins.h"

namespace burnish {
namespace {

/// Notes the rows that are valid, but may not train what the user thinks.
Dataset read_preferences(RowStream& rows, const PreferenceDataOptions& options, const Formatter& formatter) {
  const bool scores_answers = options.form != PreferenceForm::whole_pairs;
  // A balanced cut needs to know where the answers start.
  const PreferenceForm form =
      !scores_answers && options.truncation_mode == Truncation::balanced ? PreferenceForm::pairs : options.form;
  RowWarnings warnings(formatter);
  RowTally unused_margin;
  RowTally without_prompt;
  rows.convert([&](const Json& row, int64_t line) { return make_preference_row(row, line, form, formatter); },
               [&](const PreferenceRow& row) {
                 const int64_t line = row.examples.front().line;
                 if (scores_answers && row.has_margin) unused_margin.add(line);
                 if (row.lacks_prompt) without_prompt.add(line);
                 warnings.check_role(line, row.unusual_role);
                 warnings.count_unread(line, row.unread_columns);
                 if (scores_answers) warnings.check_ending(row.examples);
                 rows.add(row.examples);
               });

  Dataset dataset = rows.finish();
  if (unused_margin) {
    dataset.notes.push_back(fmt::format(R"("margin", found in {}, is used only by `burnish reward`.)",
                                        unused_margin.describe(dataset.origins)));
  }
  if (without_prompt) {
    dataset.notes.push_back(fmt::format(R"(Found no prompt in {}: "chosen" and "rejected" start differently. )"
                                        R"(If another column holds it, pass --dataset_columns prompt=NAME.)",
                                        without_prompt.describe(dataset.origins)));
  }
  warnings.add_notes(dataset);
  return dataset;
}

void unpair(Dataset& dataset) {
  RowWriter out = dataset.rows.writer();
  for (const Row& row : dataset.rows) {
    for (const Example& example : row) out.add({example});
  }
  dataset.rows = std::move(out).finish();
}

/// A reward is read at the last token, so a pair that is too long cannot be cut.
void drop_long_pairs(Dataset& dataset, int64_t max_length) {
  RowTally dropped;
  int64_t longest = 0;
  dataset.rows = dataset.rows.filtered([&](const Row& pair) {
    const int64_t length = std::max(pair[0].length(), pair[1].length());
    longest = std::max(longest, length);
    if (length > max_length) dropped.add(pair[0].line);
    return length <= max_length;
  });
  if (!dropped) return;
  if (dataset.rows.empty()) {
    throw InputError(fmt::format("{}: every pair has a side longer than max_length {}; the longest has {}.",
                                 dataset.source, max_length, counted(longest, "token")),
                     "Raise max_length, or shorten the rows.");
  }
  dataset.notes.push_back(fmt::format("Dropped {} with a side longer than max_length {}; the longest has {}.",
                                      dropped.describe(dataset.origins), max_length, counted(longest, "token")));
}

void cut_answers(Dataset& dataset, const PreferenceDataOptions& options, const Formatter& formatter) {
  truncate(dataset,
           {.max_length = options.max_length,
            .mode = options.truncation_mode,
            .max_prompt_length = options.max_prompt_length,
            .max_completion_length = options.max_completion_length,
            .keeps_cut_off = options.form == PreferenceForm::labelled},
           formatter.stop_tokens());
}

void mark_scored_tokens(Dataset& dataset, const Formatter& formatter) {
  dataset.rows = dataset.rows.filtered([&](Row& pair) {
    for (Example& example : pair) {
      Example scored = formatter.to_score(std::move(example.tokens));
      example.tokens = std::move(scored.tokens);
      example.is_target = std::move(scored.is_target);
    }
    return true;
  });
}

void note_identical_sides(Dataset& dataset) {
  RowTally identical;
  for (const Row& pair : dataset.rows) {
    if (pair[0].tokens == pair[1].tokens) identical.add(pair[0].line);
  }
  if (!identical) return;
  dataset.notes.push_back(
      fmt::format("Chosen and rejected are identical in {}, as written or once truncated, and so show no preference.",
                  identical.describe(dataset.origins)));
}

void note_single_label(Dataset& dataset) {
  const bool first = dataset.rows[0][0].desirable;
  if (std::ranges::any_of(dataset.rows, [&](const Row& row) { return row[0].desirable != first; })) return;
  dataset.notes.push_back(fmt::format("Every label is {}, so no answer is an example of {}.", first,
                                      first ? "what to avoid" : "what is wanted"));
}

void finish_preferences(Dataset& dataset, const PreferenceDataOptions& options, const Formatter& formatter) {
  switch (options.form) {
    case PreferenceForm::whole_pairs:
      if (options.truncation_mode == Truncation::balanced) {
        cut_answers(dataset, options, formatter);
        mark_scored_tokens(dataset, formatter);
      } else if (options.max_length) {
        drop_long_pairs(dataset, *options.max_length);
      }
      return note_identical_sides(dataset);
    case PreferenceForm::pairs:
      cut_answers(dataset, options, formatter);
      return note_identical_sides(dataset);
    case PreferenceForm::labelled:
      unpair(dataset);
      cut_answers(dataset, options, formatter);
      return note_single_label(dataset);
  }
}

}  // namespace

void PreferenceDataOptions::declare(OptionTable& table) {
  splits.declare(table);
  const bool drops = form == PreferenceForm::whole_pairs;
  table
      .option("max_length", max_length,
              drops ? "The most tokens on either side of a pair, or null for no limit."
                    : "The most tokens in a prompt with one answer, or null for no limit.")
      .at_least(2);
  using enum Truncation;
  if (drops) {
    if (truncation_mode == keep_start) truncation_mode = drop;
    return declare_truncation_mode(table, truncation_mode, {drop, balanced});
  }
  declare_truncation_mode(table, truncation_mode,
                          {keep_start, form == PreferenceForm::pairs ? keep_end : keep_start, balanced, drop});
  table.option("max_prompt_length", max_prompt_length, "A longer prompt keeps this many of its last tokens.")
      .at_least(1);
  table.option("max_completion_length", max_completion_length, "A longer answer keeps this many of its first tokens.")
      .at_least(1);
}

Splits load_preference_data(const PreferenceDataOptions& options, const Formatter& formatter,
                            const DataRequest& request) {
  const RowPreparation preparation{
      .settings = settings_of(fmt::format("preferences {}", static_cast<int>(options.form)), options),
      .read = [&](RowStream& rows) { return read_preferences(rows, options, formatter); },
      .finish = [&](Dataset& dataset, bool) { finish_preferences(dataset, options, formatter); }};
  return load_splits(options.splits, preparation, formatter, request);
}

std::vector<Example> mismatched(std::span<const Example* const> examples, std::optional<int64_t> max_length) {
  std::vector<Example> result;
  for (size_t i = 0; i < examples.size(); ++i) {
    const Example& own = *examples[i];
    const Example& other = *examples[(i + examples.size() - 1) % examples.size()];
    const int64_t prompt = first_target(own);
    std::vector<TokenId> tokens(own.tokens.begin(), own.tokens.begin() + prompt);
    tokens.insert(tokens.end(), other.tokens.begin() + first_target(other), other.tokens.end());
    tokens.insert(tokens.end(), other.cut_off.begin(), other.cut_off.end());
    if (max_length && std::ssize(tokens) > *max_length) tokens.resize(*max_length);
    result.emplace_back(with_targets_from(prompt, std::move(tokens))).line = own.line;
  }
  return result;
}

Dataset load_rows_to_score(SplitInput input, const Formatter& formatter) {
  RowStream rows(std::move(input));
  rows.convert([&](const Json& row, int64_t line) { return make_row_to_score(row, line, formatter); },
               [&](const Row& row) { rows.add(row); });
  return rows.finish();
}

}  // namespace burnish
