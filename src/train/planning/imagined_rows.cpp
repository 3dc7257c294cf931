#include "train/planning/imagined_rows.h"

#include <algorithm>

namespace burnish {

Dataset imagine_rows(RowKind kind, bool are_prompts, int64_t length, const DecoderConfig& config) {
  length = std::max<int64_t>(std::min(length, config.position_limit().value_or(length)), 2);
  const auto example = [&](TokenId token) {
    Example made{.tokens = std::vector<TokenId>(config.encoder && are_prompts ? 1 : length, token)};
    made.is_target.resize(made.tokens.size(), are_prompts ? 0 : 1);
    made.is_target[0] = 0;
    if (config.encoder) made.source.resize(length, token);
    return made;
  };
  // Neighbours differ, or they would share their tokens.
  std::vector<Row> rows;
  for (const TokenId token : {0, 1}) {
    rows.push_back({example(token)});
    if (kind == RowKind::pair) rows.back().push_back(example(1 - token));
  }
  return {.rows = Rows(rows), .thinning = 1 << 30};
}

}  // namespace burnish
