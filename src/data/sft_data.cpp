#include "data/sft_data.h"

#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/random.h"
#include "data/row_doubts.h"
#include "data/row_file.h"
#include "data/row_tally.h"

namespace burnish {
namespace {

/// Notes on rows that are valid, but may not train what the user thinks.
void note_doubts(const std::vector<SftExample>& rows, const SftRowOptions& options, const Formatter& formatter,
                 std::vector<std::string>& notes) {
  RowDoubts doubts(formatter);
  std::map<SftForm, RowTally> forms;
  RowTally without_prompt;
  for (const auto& [example, form, unusual_role] : rows) {
    forms[form].add(example.line);
    if (form != SftForm::prompt_completion) without_prompt.add(example.line);
    doubts.check_role(example.line, unusual_role);
    doubts.check_ending({&example, 1});
  }

  if (forms.size() > 1) {
    std::vector<std::string> parts;
    for (const auto& [form, tally] : forms) {
      const char* name = form == SftForm::text           ? "text"
                         : form == SftForm::conversation ? "messages"
                                                         : "prompt and completion";
      parts.push_back(fmt::format("{} in {}", name, tally.describe()));
    }
    notes.push_back(fmt::format("The file mixes forms: {}.", fmt::join(parts, "; ")));
  }
  if (without_prompt && options.completion_only_loss == true) {
    notes.push_back(
        fmt::format("completion_only_loss finds no prompt to leave out in {}. For chats, see assistant_only_loss.",
                    without_prompt.describe()));
  }
  doubts.add_notes(notes);
}

Dataset read_rows(const RowFile& file, const SftDataOptions& options, const Formatter& formatter) {
  auto [rows, notes] = file.convert<SftExample>(options.splits.bad_rows(), [&](const Json& row, int64_t line) {
    return make_sft_example(row, line, options.rows, formatter);
  });
  note_doubts(rows, options.rows, formatter, notes);
  Dataset dataset{.source = file.path(), .notes = std::move(notes)};
  for (SftExample& row : rows) dataset.rows.emplace_back().push_back(std::move(row.example));
  return dataset;
}

template <class T>
void shuffle(std::vector<T>& items, RandomKey key) {
  std::vector<T> before = std::exchange(items, {});
  for (const int64_t index : key.permutation(std::ssize(before))) items.push_back(std::move(before[index]));
}

void finish(Dataset& dataset, bool packing, const SftDataOptions& options, const Formatter& formatter, RandomKey key) {
  truncate(dataset,
           {.max_length = options.max_length,
            .mode = options.truncation_mode,
            .will_be_split = packing && options.packing_strategy != PackingStrategy::bfd,
            .assistant_only_loss = options.rows.assistant_only_loss},
           formatter.stop_tokens());
  if (packing) {
    std::vector<Example> examples;
    examples.reserve(dataset.rows.size());
    for (Row& row : dataset.rows) examples.push_back(std::move(row.front()));
    if (options.shuffle_dataset) shuffle(examples, key.with("examples"));
    dataset.rows = pack(std::move(examples), *options.max_length, options.packing_strategy);
  }
  // Only now, because TRL packs examples without a target too, and the others should share rows as they do there.
  for (Row& row : dataset.rows) std::erase_if(row, [](const Example& example) { return example.target_count() == 0; });
  std::erase_if(dataset.rows, [](const Row& row) { return row.empty(); });
  if (options.shuffle_dataset) shuffle(dataset.rows, key.with("rows"));
}

void check_for_encoder(const SftDataOptions& options) {
  const char* name = options.packing || options.eval_packing == true   ? "packing"
                     : options.rows.completion_only_loss == false      ? "completion_only_loss false"
                     : options.rows.dataset_text_field != "text"       ? "dataset_text_field"
                     : options.truncation_mode == Truncation::keep_end ? "truncation_mode keep_end"
                                                                       : nullptr;
  if (name == nullptr) return;
  throw InputError(fmt::format("{} does not go with an encoder-decoder.", name), "Leave that option out.");
}

void check_packing(const SftDataOptions& options) {
  if (!options.packing && options.eval_packing != true) return;
  if (!options.max_length) throw InputError("packing fills rows of max_length, which is null.", "Set max_length.");
  if (options.truncation_mode == Truncation::keep_end) {
    throw InputError("truncation_mode keep_end does not go with packing.", "Leave one of them out.");
  }
}

}  // namespace

void SftDataOptions::declare(OptionTable& table) {
  splits.declare(table);
  rows.declare(table);
  table.option("max_length", max_length, "The most tokens in a row, or null for no limit.")
      .alias("max_seq_length")
      .at_least(2);
  declare_truncation_mode(table, truncation_mode);
  table.option("packing", packing, "Fill each row with several examples, which never attend to each other.");
  table.choice("packing_strategy", packing_strategy,
               {{"bfd", PackingStrategy::bfd},
                {"bfd_split", PackingStrategy::bfd_split},
                {"bfd-requeue", PackingStrategy::bfd_split},
                {"wrapped", PackingStrategy::wrapped}},
               "Best fit that truncates long examples (bfd) or splits them (bfd_split), or cuts in order (wrapped).");
  table.option("eval_packing", eval_packing, "Whether to pack the evaluation rows; as `packing` when unset.");
  table.option("shuffle_dataset", shuffle_dataset, "Shuffle the examples before packing, and the rows after it.");
}

Splits load_sft_data(const SftDataOptions& options, const Formatter& formatter, uint64_t seed, Need need) {
  check_packing(options);
  if (formatter.decoder_start()) check_for_encoder(options);
  Splits splits =
      read_splits(options.splits, seed, need, [&](const RowFile& file) { return read_rows(file, options, formatter); });
  const RandomKey order = RandomKey(seed).with("shuffle_dataset");
  if (need != Need::evaluation) finish(splits.train, options.packing, options, formatter, order.with("train"));
  if (splits.eval) {
    finish(*splits.eval, options.eval_packing.value_or(options.packing), options, formatter, order.with("eval"));
  }
  return splits;
}

}  // namespace burnish
