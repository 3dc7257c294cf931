#pragma once

#include <cstdint>
#include <string>

#include "core/options.h"
#include "data/dataset.h"
#include "data/formatter.h"

namespace burnish {

struct SftDataOptions {
  std::string dataset_name;

  void declare(OptionTable& table);
  /// Whether the user named evaluation rows, by a file or by a share of the training rows.
  [[nodiscard]] bool names_eval_rows() const;
};

/// Reads, tokenises, masks, truncates and packs the rows for supervised tuning. With `need_eval`, it is an error when
/// there are no evaluation rows; without, `eval` is filled only when the options name such rows.
Splits load_sft_data(const SftDataOptions& options, const Formatter& formatter, uint64_t seed, bool need_eval);

}  // namespace burnish
