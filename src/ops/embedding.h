#pragma once

#include <optional>

#include "ops/linear.h"
#include "ops/weight.h"

namespace burnish {

struct Embedding {
  Weight table;
  /// Its `down` has a column for each row of the table.
  std::optional<Adapter> adapter;
  /// A row that gets no gradient from being looked up: transformers treats the config's pad_token_id so.
  std::optional<int64_t> fixed_row;
  TokenRows token_rows;
};

Tensor embed(const Pass& pass, const Embedding& embedding, const Tensor& ids_T);

}  // namespace burnish
