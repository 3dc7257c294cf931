#include "data/sft_data.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/random.h"
#include "core/strings.h"
#include "data/row_file.h"
#include "data/row_tally.h"
#include "data/sources.h"

namespace burnish {
namespace {

/// The examples of one split, at their full length and in file order.
struct Examples {
  Path source;
  std::vector<Example> all;
  std::vector<std::string> notes;
};

/// Whether a stop token is among the targets from `begin` on.
bool learns_to_stop(const Example& example, int64_t begin, const std::vector<TokenId>& stop_tokens) {
  for (int64_t at = example.length() - 1; at >= begin; --at) {
    if (example.is_target[at] != 0 && std::ranges::count(stop_tokens, example.tokens[at]) > 0) return true;
  }
  return false;
}

/// Notes on rows that are valid, but may not train what the user thinks.
void note_doubts(const std::vector<SftExample>& rows, const SftRowOptions& options, const Formatter& formatter,
                 std::vector<std::string>& notes) {
  const std::vector<TokenId> stop_tokens = formatter.stop_tokens();
  std::map<SftForm, RowTally> forms;
  RowTally without_prompt;
  RowTally endless;
  RowTally unusual;
  std::string first_unusual_role;
  for (const auto& [example, form, unusual_role] : rows) {
    forms[form].add(example.line);
    if (form != SftForm::prompt_completion) without_prompt.add(example.line);
    if (example.target_count() > 0 && !learns_to_stop(example, 0, stop_tokens)) endless.add(example.line);
    if (unusual_role && !unusual) first_unusual_role = *unusual_role;
    if (unusual_role) unusual.add(example.line);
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
  if (unusual) {
    notes.push_back(fmt::format("The chat template may leave out turns with a role such as {}, found in {}.",
                                in_quotes(first_unusual_role), unusual.describe()));
  }
  if (endless) {
    notes.push_back(
        fmt::format("No EOS or end-of-turn token is a target in {}, so the model may not learn to stop. "
                    "Check that the vocabulary has the chat template's control tokens.",
                    endless.describe()));
  }
}

Examples read_examples(const Path& file, const SftDataOptions& options, const Formatter& formatter) {
  auto [rows, notes] = RowFile(file).convert<SftExample>(
      options.skip_bad_rows ? BadRows::skip : BadRows::fail_and_offer_skip,
      [&](const Json& row, int64_t line) { return make_sft_example(row, line, options.rows, formatter); });
  note_doubts(rows, options.rows, formatter, notes);
  Examples examples{.source = file, .notes = std::move(notes)};
  for (SftExample& row : rows) examples.all.push_back(std::move(row.example));
  return examples;
}

/// Moves a share or a count of the training examples, chosen by `key`, into a split of their own.
Examples hold_out(Examples& train, double val_size, RandomKey key) {
  const int64_t size = std::ssize(train.all);
  // 0.07 * 100 is a hair above 7 in binary.
  const double wanted = val_size < 1 ? std::ceil(val_size * static_cast<double>(size) * (1 - 1e-12)) : val_size;
  if (wanted >= static_cast<double>(size)) {
    throw InputError(fmt::format("{}: val_size {} leaves none of its {} to train on.", train.source.string(), val_size,
                                 counted(size, "row")),
                     "Lower val_size.");
  }
  Examples eval{.source = train.source};
  std::vector<Example> all = std::exchange(train.all, {});
  const std::vector<int64_t> rank = key.permutation(size);
  for (int64_t i = 0; i < size; ++i)
    (rank[i] < static_cast<int64_t>(wanted) ? eval : train).all.push_back(std::move(all[i]));
  return eval;
}

/// What fitting the examples to `max_length` did to them.
struct Cuts {
  RowTally never_had_target;
  RowTally lost_every_target;
  RowTally shortened;
  RowTally lost_stop;
  RowTally split;
  int64_t longest = 0;
};

Cuts truncate(std::vector<Example>& examples, const SftDataOptions& options, bool keep_whole,
              const std::vector<TokenId>& stop_tokens) {
  Cuts cuts;
  for (Example& example : examples) {
    const bool had_target = example.target_count() > 0;
    const int64_t limit = options.max_length.value_or(example.length());
    cuts.longest = std::max(cuts.longest, example.length());
    if (!had_target) cuts.never_had_target.add(example.line);
    if (example.length() <= limit) continue;
    if (keep_whole) {
      if (had_target) cuts.split.add(example.line);
      continue;
    }

    const bool keep_start = options.truncation_mode == Truncation::keep_start;
    const bool loses_stop = keep_start && learns_to_stop(example, limit, stop_tokens);
    example = piece_of(example, keep_start ? 0 : example.length() - limit, limit);
    if (!had_target) continue;
    (example.target_count() > 0 ? cuts.shortened : cuts.lost_every_target).add(example.line);
    if (example.target_count() > 0 && loses_stop) cuts.lost_stop.add(example.line);
  }
  return cuts;
}

void note_cuts(const Cuts& cuts, const SftDataOptions& options, std::vector<std::string>& notes) {
  const int64_t limit = options.max_length.value_or(0);
  if (cuts.shortened) {
    notes.push_back(fmt::format("Truncated {} to max_length {}; the longest row has {}.", cuts.shortened.describe(),
                                limit, counted(cuts.longest, "token")));
  }
  if (cuts.lost_stop) {
    notes.push_back(
        fmt::format("Truncation cut the EOS or end of turn off {}, from which the model cannot learn to stop.",
                    cuts.lost_stop.describe()));
  }
  if (cuts.split) {
    notes.push_back(fmt::format("Split {} longer than max_length {} into pieces that do not see each other.",
                                cuts.split.describe(), limit));
  }
  if (cuts.lost_every_target) {
    notes.push_back(
        fmt::format("Dropped {} with no target within max_length {}.", cuts.lost_every_target.describe(), limit));
  }
  if (cuts.never_had_target) {
    notes.push_back(fmt::format("Dropped {} with no target, for want of {}.", cuts.never_had_target.describe(),
                                options.rows.assistant_only_loss ? "an assistant's turn" : "any text to predict"));
  }
}

[[noreturn]] void reject_no_rows(const Examples& examples, const Cuts& cuts, const SftDataOptions& options) {
  if (cuts.never_had_target.count() < std::ssize(examples.all)) {
    throw InputError(fmt::format("{}: no row has a target within max_length {}; the longest has {}.",
                                 examples.source.string(), *options.max_length, counted(cuts.longest, "token")),
                     "Raise max_length, or shorten the prompts.");
  }
  throw InputError(fmt::format("{}: no row has a token to train on.", examples.source.string()),
                   options.rows.assistant_only_loss ? R"(assistant_only_loss needs turns with the role "assistant".)"
                                                    : "Check that the rows are not empty.");
}

template <class T>
void shuffle(std::vector<T>& items, RandomKey key) {
  std::vector<T> before = std::exchange(items, {});
  for (const int64_t index : key.permutation(std::ssize(before))) items.push_back(std::move(before[index]));
}

Dataset to_rows(Examples examples, bool packing, const SftDataOptions& options, const Formatter& formatter,
                RandomKey key) {
  const bool keep_whole = packing && options.packing_strategy != PackingStrategy::bfd;
  const Cuts cuts = truncate(examples.all, options, keep_whole, formatter.stop_tokens());
  if (cuts.never_had_target.count() + cuts.lost_every_target.count() == std::ssize(examples.all)) {
    reject_no_rows(examples, cuts, options);
  }
  Dataset dataset{.source = std::move(examples.source), .notes = std::move(examples.notes)};
  note_cuts(cuts, options, dataset.notes);

  if (packing) {
    if (options.shuffle_dataset) shuffle(examples.all, key.with("examples"));
    dataset.rows = pack(std::move(examples.all), *options.max_length, options.packing_strategy);
  } else {
    for (Example& example : examples.all) dataset.rows.emplace_back().push_back(std::move(example));
  }
  // Only now, because TRL packs examples without a target too, and the others should share rows as they do there.
  for (Row& row : dataset.rows) std::erase_if(row, [](const Example& example) { return example.target_count() == 0; });
  std::erase_if(dataset.rows, [](const Row& row) { return row.empty(); });
  if (options.shuffle_dataset) shuffle(dataset.rows, key.with("rows"));
  return dataset;
}

void check_options(const SftDataOptions& options) {
  if (options.val_size >= 1 && options.val_size != std::trunc(options.val_size)) {
    throw InputError(fmt::format("val_size is {}, which is neither a share nor a count.", options.val_size),
                     "Give a number below 1, or a whole number of rows.");
  }
  if (options.val_size > 0 && !options.eval_dataset_name.empty()) {
    throw InputError("val_size and eval_dataset_name both name the evaluation rows.", "Leave one of them out.");
  }
  if (options.packing || options.eval_packing == true) {
    if (!options.max_length) throw InputError("packing fills rows of max_length, which is null.", "Set max_length.");
    if (options.truncation_mode == Truncation::keep_end) {
      throw InputError("truncation_mode keep_end does not go with packing.", "Leave one of them out.");
    }
  }
  if (!has_splits(options.dataset_name) && options.dataset_train_split != "train") {
    throw InputError(fmt::format("dataset_train_split is {}, but {} is one file and has no splits.",
                                 in_quotes(options.dataset_train_split), options.dataset_name),
                     "Name a folder of split files, or leave that option out.");
  }
}

Path eval_file(const SftDataOptions& options) {
  if (!options.eval_dataset_name.empty()) return split_file(options.eval_dataset_name, options.dataset_test_split);
  if (has_splits(options.dataset_name)) {
    if (const auto file = find_split(options.dataset_name, options.dataset_test_split)) return *file;
  }
  throw InputError(
      fmt::format("evaluation needs rows, but {} has no split {}.", options.dataset_name,
                  in_quotes(options.dataset_test_split)),
      "Pass --eval_dataset_name FILE or --val_size 0.05, or name a folder's split in --dataset_test_split.");
}

}  // namespace

void SftDataOptions::declare(OptionTable& table) {
  table.section("Data");
  table.option("dataset_name", dataset_name,
               "A JSON Lines or JSON file, or a folder with one such file for each split.");
  table.option("dataset_train_split", dataset_train_split, "The split of that folder to train on.");
  table.option("dataset_test_split", dataset_test_split, "The split of that folder to evaluate on.");
  table.option("eval_dataset_name", eval_dataset_name, "A file to evaluate on, in place of that split.")
      .alias("eval_dataset");
  table.option("val_size", val_size, "Training rows to hold out for evaluation: a share below 1, or a count.")
      .at_least(0);
  table.option("skip_bad_rows", skip_bad_rows, "Leave out rows that cannot be used, and list them, rather than stop.");
  rows.declare(table);
  table.option("max_length", max_length, "The most tokens in a row, or null for no limit.")
      .alias("max_seq_length")
      .at_least(2);
  table.choice("truncation_mode", truncation_mode,
               {{"keep_start", Truncation::keep_start}, {"keep_end", Truncation::keep_end}},
               "Which part of a longer row is kept.");
  table.option("packing", packing, "Fill each row with several examples, which never attend to each other.");
  table.choice("packing_strategy", packing_strategy,
               {{"bfd", PackingStrategy::bfd},
                {"bfd_split", PackingStrategy::bfd_split},
                {"bfd-requeue", PackingStrategy::bfd_split},
                {"wrapped", PackingStrategy::wrapped}},
               "Best fit that truncates long examples (bfd) or splits them (bfd_split), or cuts in order (wrapped).");
  table.option("eval_packing", eval_packing, "Whether to pack the evaluation rows; as `packing` when unset.");
  table.option("shuffle_dataset", shuffle_dataset, "Shuffle the examples before packing, and the rows after it.");

  table.refuse("dataset_config", {"default"}, "Name that configuration's own file or folder in dataset_name.");
  table.refuse("dataset_streaming", {"false"}, "Rows are always read and checked before training starts.");
  table.refuse("dataset_kwargs", {}, "Rows are always tokenised and masked by Burnish.");
}

bool SftDataOptions::names_eval_rows() const { return !eval_dataset_name.empty() || val_size > 0; }

Splits load_sft_data(const SftDataOptions& options, const Formatter& formatter, uint64_t seed, bool need_eval) {
  check_options(options);
  const Path train_file = split_file(options.dataset_name, options.dataset_train_split);
  const bool reads_eval = options.val_size == 0 && (need_eval || options.names_eval_rows());
  std::optional<Examples> eval;
  // The smaller file goes first, so that a mistake in it does not wait for the larger.
  if (reads_eval) eval = read_examples(eval_file(options), options, formatter);
  Examples train = read_examples(train_file, options, formatter);
  const RandomKey key(seed);
  if (options.val_size > 0) eval = hold_out(train, options.val_size, key.with("val_size"));

  const RandomKey order = key.with("shuffle_dataset");
  Splits splits{.train = to_rows(std::move(train), options.packing, options, formatter, order.with("train"))};
  if (eval) {
    const bool packing = options.eval_packing.value_or(options.packing);
    splits.eval = to_rows(std::move(*eval), packing, options, formatter, order.with("eval"));
  }
  return splits;
}

}  // namespace burnish
