#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/options.h"
#include "data/dataset.h"
#include "data/formatter.h"
#include "data/packing.h"
#include "data/sft_example.h"

namespace burnish {

/// Which part of an example that is too long is kept.
enum class Truncation { keep_start, keep_end };

struct SftDataOptions {
  std::string dataset_name;
  std::string dataset_train_split = "train";
  std::string dataset_test_split = "test";
  std::string eval_dataset_name;
  double val_size = 0;
  bool skip_bad_rows = false;
  SftRowOptions rows;
  std::optional<int64_t> max_length = 1024;
  Truncation truncation_mode = Truncation::keep_start;
  bool packing = false;
  PackingStrategy packing_strategy = PackingStrategy::bfd;
  std::optional<bool> eval_packing;
  bool shuffle_dataset = false;

  void declare(OptionTable& table);
  /// Whether the user named evaluation rows, by a file or by a share of the training rows.
  [[nodiscard]] bool names_eval_rows() const;
};

/// Reads, tokenises, masks, truncates and packs the rows for supervised tuning. With `need_eval`, it is an error when
/// there are no evaluation rows; without, `eval` is filled only when the options name such rows.
Splits load_sft_data(const SftDataOptions& options, const Formatter& formatter, uint64_t seed, bool need_eval);

}  // namespace burnish
