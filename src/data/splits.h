#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/options.h"
#include "data/examples/formatter.h"
#include "data/mixture.h"
#include "data/readers/row_stream.h"

namespace burnish {

/// Which splits a command cannot do without.
enum class Need {
  /// There are evaluation rows too when the options name some.
  training,
  both,
  /// The training split stays empty. A data set that is one file is itself the evaluation rows, unless others are
  /// named.
  evaluation,
  /// As for training, but a sample of a large file will do.
  lengths,
};

/// What a command asks of the data.
struct DataRequest {
  uint64_t seed = 0;
  Need need = Need::training;
  DownloadProgress downloads;
  /// Told what is about to take a while.
  std::function<void(std::string_view)> note;
  /// Told which files each split is read from, and which were left out.
  std::function<void(std::string_view)> tell;
  std::function<void(std::string_view)> warn;
  /// JSON lines to prepare as the evaluation rows, in place of all the rows that the options name.
  std::optional<Bytes> given;
};

/// Where the rows of any method come from.
struct SplitOptions {
  std::vector<std::string> dataset_name;
  std::vector<std::string> datasets;
  std::string dataset_config;
  std::string dataset_train_split = "train";
  std::string dataset_test_split = "test";
  std::vector<std::string> dataset_columns;
  std::vector<std::string> ignore_fields;
  std::vector<double> dataset_weights;
  bool dataset_oversampling = false;
  std::string eval_dataset_name;
  std::vector<std::string> eval_datasets;
  std::vector<std::string> eval_names;
  double val_size = 0;
  std::optional<int64_t> max_samples;
  bool skip_bad_rows = false;
  bool streaming = false;
  std::string dataset_cache_dir;
  std::string dataset_revision;
  FileOptions files;

  /// Opens the section "Data".
  void declare(OptionTable& table);
  [[nodiscard]] bool names_rows() const {
    return !datasets.empty() || (!dataset_name.empty() && !dataset_name[0].empty());
  }
};

/// The files and folders on this machine that the options name for training or evaluation, as they are spelled there.
/// It reads and downloads nothing. Throws InputError for a malformed entry of `datasets`.
std::vector<Path> local_inputs(const SplitOptions& options);

/// How a method prepares its rows.
struct RowPreparation {
  /// Its form of rows and its options, as `settings_of` has them.
  std::string settings;
  /// The columns that its options name.
  std::vector<std::string> columns;
  /// Makes one Row of each good row, at its full length and in file order.
  std::function<Dataset(RowStream& rows)> read;
  /// Cuts and packs a split, once rows are held out and sets are mixed.
  std::function<void(Dataset& data, bool is_training)> finish = [](Dataset&, bool) {};
};

/// The name and value of every option in a table.
std::string settings_of(const OptionTable& table);

template <class Options>
std::string settings_of(std::string_view form, Options options) {
  OptionTable table;
  options.declare(table);
  return std::string(form) + settings_of(table);
}

/// Prepares the splits that the request needs, or finds them in the cache. `val_size` holds out the same rows under
/// every need.
Splits load_splits(const SplitOptions& options, const RowPreparation& preparation, const Formatter& formatter,
                   const DataRequest& request);

/// One split as a command that does not train reads it: whole, in order, and with no bad row.
struct PlainSource {
  Source source;
  std::vector<std::string> columns;

  void declare(OptionTable& table, std::string help);
  [[nodiscard]] SplitInput input(const DataRequest& request) const;
  /// Whether a split is named, though the source is a file and has none.
  [[nodiscard]] bool ignores_split() const;
};

}  // namespace burnish
