#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/options.h"
#include "data/dataset.h"
#include "data/row_file.h"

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

/// Where the rows of any method come from.
struct SplitOptions {
  std::string dataset_name;
  std::string dataset_train_split = "train";
  std::string dataset_test_split = "test";
  std::string eval_dataset_name;
  double val_size = 0;
  bool skip_bad_rows = false;

  /// Opens the section "Data".
  void declare(OptionTable& table);
  /// Whether the user named evaluation rows, by a file or by a share of the training rows.
  [[nodiscard]] bool names_eval_rows() const { return !eval_dataset_name.empty() || val_size > 0; }
  [[nodiscard]] BadRows bad_rows() const { return skip_bad_rows ? BadRows::skip : BadRows::fail_and_offer_skip; }
};

/// Makes one Row of each good row of a file, at its full length and in file order.
using ReadRows = std::function<Dataset(const RowFile& file)>;

/// Reads the files that `need` asks for and holds out `val_size` rows, the same ones under every need.
Splits read_splits(const SplitOptions& options, uint64_t seed, Need need, const ReadRows& read);

}  // namespace burnish
