#pragma once

#include <cstdint>
#include <vector>

namespace burnish {

using TokenId = int32_t;

/// One sequence as the model sees it. Examples never attend to each other.
struct Example {
  std::vector<TokenId> tokens;
  /// 1 where that token is predicted from those before it; never set for the first token.
  std::vector<uint8_t> is_target;
  /// The line of the data file on which its row starts, for messages.
  int64_t line = 0;

  [[nodiscard]] int64_t length() const { return static_cast<int64_t>(tokens.size()); }

  [[nodiscard]] int64_t target_count() const {
    int64_t count = 0;
    for (const uint8_t target : is_target) count += target;
    return count;
  }

  bool operator==(const Example&) const = default;
};

}  // namespace burnish
