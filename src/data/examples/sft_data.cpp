#include "data/examples/sft_data.h"

#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/random.h"
#include "data/examples/row_warnings.h"
#include "data/readers/origins.h"

namespace burnish {
namespace {

void note_mixed_forms(const std::map<SftForm, RowTally>& forms, Dataset& dataset) {
  if (forms.size() <= 1) return;
  std::vector<std::string> parts;
  for (const auto& [form, tally] : forms) {
    const char* name = form == SftForm::text           ? "text"
                       : form == SftForm::conversation ? "messages"
                       : form == SftForm::tokens       ? "input_ids"
                                                       : "prompt and completion";
    parts.push_back(fmt::format("{} in {}", name, tally.describe(dataset.origins)));
  }
  dataset.notes.push_back(fmt::format("The file mixes forms: {}.", fmt::join(parts, "; ")));
}

/// Notes the rows that are valid, but may not train what the user thinks.
Dataset read_rows(RowStream& rows, const SftDataOptions& options, const Formatter& formatter) {
  RowWarnings warnings(formatter);
  std::map<SftForm, RowTally> forms;
  RowTally without_prompt;
  RowTally bad_answers;
  RowTally labelled_zero;
  RowTally cut_off;
  const auto make = [&](const Json& row, int64_t line) {
    SftExample made = make_sft_example(row, line, options.rows, formatter);
    if (!made.has_context_messages || !options.train_on_prompt) return made;
    throw InputError("a message has a weight of 0, but train_on_prompt trains every token.", "Leave that option out.");
  };
  rows.convert(make, [&](const SftExample& made) {
    if (made.examples.empty()) return bad_answers.add(made.line);
    if (made.has_label_zero) labelled_zero.add(made.line);
    if (made.is_cut_off) cut_off.add(made.line);
    forms[made.form].add(made.line);
    if (made.form == SftForm::text || made.form == SftForm::conversation) without_prompt.add(made.line);
    warnings.check_role(made.line, made.unusual_role);
    warnings.count_unread(made.line, made.unread_columns);
    if (made.form != SftForm::tokens && !made.is_cut_off) warnings.check_ending({made.examples.data(), 1});
    if (!made.is_split || !options.max_length) return rows.add(made.examples);
    for (int64_t begin = 0; begin < made.examples[0].length(); begin += *options.max_length)
      rows.add({piece_of(made.examples[0], begin, *options.max_length)});
  });

  Dataset dataset = rows.finish();
  if (dataset.rows.empty()) {
    throw InputError(
        fmt::format(R"({}: every row has "label" false, which marks a bad answer.)", dataset.source),
        "`burnish kto` learns from such rows. If the label means something else, pass --ignore_fields label.");
  }
  if (bad_answers) {
    dataset.notes.push_back(fmt::format(R"(Left out {} with "label" false, which marks a bad answer.)",
                                        bad_answers.describe(dataset.origins)));
  }
  if (labelled_zero) {
    dataset.notes.push_back(
        fmt::format(R"(Training on {} with "label" 0. If that marks a bad answer, write false in its place. )"
                    "If it is a class, pass --ignore_fields label.",
                    labelled_zero.describe(dataset.origins)));
  }
  if (cut_off) {
    dataset.notes.push_back(fmt::format(R"(No stop token is added to {} with "finish_reason" "length".)",
                                        cut_off.describe(dataset.origins)));
  }
  note_mixed_forms(forms, dataset);
  if (without_prompt && options.rows.completion_only_loss == true) {
    dataset.notes.push_back(
        fmt::format("completion_only_loss finds no prompt to leave out in {}. For chats, see assistant_only_loss.",
                    without_prompt.describe(dataset.origins)));
  }
  warnings.add_notes(dataset);
  return dataset;
}

Rows shuffled(const Rows& rows, RandomKey key) {
  RowWriter out = rows.writer();
  for (const int64_t index : key.permutation(rows.size())) out.add(rows[index]);
  return std::move(out).finish();
}

void finish(Dataset& dataset, bool packing, const SftDataOptions& options, const Formatter& formatter, RandomKey key) {
  const bool joins = packing && options.packing_strategy == PackingStrategy::joined;
  truncate(dataset,
           {.max_length = joins ? std::nullopt : options.max_length,
            .mode = options.truncation_mode,
            .masks_history = options.rows.mask_history,
            .trains_on_prompts = options.train_on_prompt,
            .will_be_split = packing && splits_examples(options.packing_strategy),
            .keeps_rows_without_target = packing,
            .assistant_only_loss = options.rows.assistant_only_loss},
           formatter.stop_tokens());
  Rows& rows = dataset.rows;
  if (packing && options.shuffle_dataset) rows = shuffled(rows, key.with("examples"));
  if (packing) rows = pack(rows, *options.max_length, options.packing_strategy, formatter.encode_opening(""));
  if (rows.empty()) {
    throw InputError(fmt::format("{}: has too few tokens to fill one row of {}.", dataset.source, *options.max_length),
                     "Lower max_length, or turn packing off.");
  }
  if (options.shuffle_dataset) rows = shuffled(rows, key.with("rows"));
}

void check_for_encoder(const SftDataOptions& options) {
  const char* name = options.packing || options.eval_packing == true   ? "packing"
                     : options.rows.completion_only_loss == false      ? "completion_only_loss false"
                     : options.rows.dataset_text_field != "text"       ? "dataset_text_field"
                     : options.truncation_mode == Truncation::keep_end ? "truncation_mode keep_end"
                     : options.truncation_mode == Truncation::balanced ? "truncation_mode balanced"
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
  using enum Truncation;
  declare_truncation_mode(table, truncation_mode, {keep_start, keep_end, balanced, drop});
  table.option("train_on_prompt", train_on_prompt, "Once a row is cut, make targets of all its tokens.");
  table.option("packing", packing, "Fill each row with several examples, which never attend to each other.");
  table.choice("packing_strategy", packing_strategy,
               {{"bfd", PackingStrategy::bfd},
                {"bfd_split", PackingStrategy::bfd_split},
                {"bfd-requeue", PackingStrategy::bfd_split},
                {"wrapped", PackingStrategy::wrapped},
                {"ffd", PackingStrategy::ffd},
                {"joined", PackingStrategy::joined}},
               "Best fit that truncates long examples (bfd) or splits them (bfd_split), cuts in order (wrapped), or "
               "first fit (ffd). joined cuts rows from all texts in a line, which then do see each other.");
  table.option("eval_packing", eval_packing, "Whether to pack the evaluation rows; as `packing` when unset.");
  table.option("shuffle_dataset", shuffle_dataset, "Shuffle the examples before packing, and the rows after it.");
}

Splits load_sft_data(const SftDataOptions& options, const Formatter& formatter, const DataRequest& request) {
  check_packing(options);
  if (options.train_on_prompt && options.rows.mask_history)
    throw InputError("train_on_prompt and mask_history contradict each other.", "Leave one of them out.");
  if (formatter.decoder_start()) check_for_encoder(options);
  const RandomKey order = RandomKey(request.seed).with("shuffle_dataset");
  const RowPreparation preparation{
      .settings = settings_of("sft", options),
      .columns = {options.rows.dataset_text_field},
      .read = [&](RowStream& rows) { return read_rows(rows, options, formatter); },
      .finish =
          [&](Dataset& dataset, bool is_training) {
            const bool packing = is_training ? options.packing : options.eval_packing.value_or(options.packing);
            finish(dataset, packing, options, formatter, order.with(is_training ? "train" : "eval"));
          }};
  return load_splits(options.splits, preparation, formatter, request);
}

}  // namespace burnish
