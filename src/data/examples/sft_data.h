#pragma once

#include <cstdint>
#include <optional>

#include "core/options.h"
#include "data/dataset.h"
#include "data/examples/formatter.h"
#include "data/examples/packing.h"
#include "data/examples/sft_example.h"
#include "data/examples/truncation.h"
#include "data/splits.h"

namespace burnish {

struct SftDataOptions {
  SplitOptions splits;
  SftRowOptions rows;
  std::optional<int64_t> max_length = 1024;
  Truncation truncation_mode = Truncation::keep_start;
  bool train_on_prompt = false;
  bool packing = false;
  PackingStrategy packing_strategy = PackingStrategy::bfd;
  std::optional<bool> eval_packing;
  bool shuffle_dataset = false;

  void declare(OptionTable& table);
};

/// Reads, tokenises, masks, truncates and packs the rows for supervised tuning.
Splits load_sft_data(const SftDataOptions& options, const Formatter& formatter, const DataRequest& request);

}  // namespace burnish
