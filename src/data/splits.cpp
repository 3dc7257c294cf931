#include "data/splits.h"

#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/random.h"
#include "core/strings.h"
#include "data/sources.h"

namespace burnish {
namespace {

void check_val_size(const SplitOptions& options) {
  if (options.val_size >= 1 && options.val_size != std::trunc(options.val_size)) {
    throw InputError(fmt::format("val_size is {}, which is neither a share nor a count.", options.val_size),
                     "Give a number below 1, or a whole number of rows.");
  }
  if (options.val_size > 0 && !options.eval_dataset_name.empty()) {
    throw InputError("val_size and eval_dataset_name both name the evaluation rows.", "Leave one of them out.");
  }
}

Path train_file(const SplitOptions& options) {
  if (!has_splits(options.dataset_name) && options.dataset_train_split != "train") {
    throw InputError(fmt::format("dataset_train_split is {}, but {} is one file and has no splits.",
                                 in_quotes(options.dataset_train_split), options.dataset_name),
                     "Name a folder of split files, or leave that option out.");
  }
  return split_file(options.dataset_name, options.dataset_train_split);
}

Path eval_file(const SplitOptions& options, Need need) {
  if (!options.eval_dataset_name.empty()) return split_file(options.eval_dataset_name, options.dataset_test_split);
  if (has_splits(options.dataset_name)) {
    if (const auto file = find_split(options.dataset_name, options.dataset_test_split)) return *file;
  } else if (need == Need::evaluation) {
    return options.dataset_name;
  }
  throw InputError(
      fmt::format("evaluation needs rows, but {} has no split {}.", options.dataset_name,
                  in_quotes(options.dataset_test_split)),
      "Pass --eval_dataset_name FILE or --val_size 0.05, or name a folder's split in --dataset_test_split.");
}

Dataset read_rows(const Path& path, Need need, const ReadRows& read) {
  constexpr int64_t sample_bytes = 1 << 19;
  RowFile file(path);
  const int64_t all = file.size();
  if (need == Need::lengths) file.thin_to(sample_bytes);
  Dataset data = read(file);
  data.thinning = static_cast<double>(all) / static_cast<double>(file.size());
  return data;
}

/// Moves a share or a count of the training rows, chosen by `key`, into a split of their own.
Dataset hold_out(Dataset& train, double val_size, RandomKey key) {
  const int64_t size = std::ssize(train.rows);
  // 0.07 * 100 is a hair above 7 in binary.
  const double wanted = val_size < 1 ? std::ceil(val_size * static_cast<double>(size) * (1 - 1e-12))
                                     : std::ceil(val_size / train.thinning);
  if (wanted >= static_cast<double>(size)) {
    throw InputError(fmt::format("{}: val_size {} leaves none of its {} to train on.", train.source.string(), val_size,
                                 counted(size, "row")),
                     "Lower val_size.");
  }
  Dataset eval{.source = train.source};
  std::vector<Row> all = std::exchange(train.rows, {});
  const std::vector<int64_t> rank = key.permutation(size);
  for (int64_t i = 0; i < size; ++i)
    (rank[i] < static_cast<int64_t>(wanted) ? eval : train).rows.push_back(std::move(all[i]));
  return eval;
}

}  // namespace

void SplitOptions::declare(OptionTable& table) {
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

  table.refuse("dataset_config", {"default"}, "Name that configuration's own file or folder in dataset_name.");
  table.refuse("dataset_streaming", {"false"}, "Rows are always read and checked before training starts.");
  table.refuse("dataset_kwargs", {}, "Rows are always tokenised and masked by Burnish.");
}

Splits read_splits(const SplitOptions& options, uint64_t seed, Need need, const ReadRows& read) {
  check_val_size(options);
  const bool holds_out = options.val_size > 0;
  if (need == Need::evaluation && !holds_out) return {.eval = read_rows(eval_file(options, need), need, read)};

  const Path file = train_file(options);
  Splits splits;
  // The smaller file goes first, so that a mistake in it does not wait for the larger.
  if (!holds_out && (need == Need::both || options.names_eval_rows()))
    splits.eval = read_rows(eval_file(options, need), need, read);
  splits.train = read_rows(file, need, read);
  if (holds_out) splits.eval = hold_out(splits.train, options.val_size, RandomKey(seed).with("val_size"));
  // The notes are on the whole file, and so on the held-out rows too.
  if (need == Need::evaluation) splits.eval->notes = std::exchange(splits.train, {}).notes;
  return splits;
}

}  // namespace burnish
