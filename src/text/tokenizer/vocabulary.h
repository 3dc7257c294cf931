#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/example.h"

namespace burnish::tokenizer {

/// Tokens and their ids, looked up either way. It lives in three flat arrays, so that it loads in milliseconds.
class Vocabulary {
 public:
  /// Ids index an array, so a damaged file must not be able to make them huge.
  static constexpr int64_t id_limit = 1 << 23;

  static bool is_possible_id(int64_t id) { return id >= 0 && id < id_limit; }

  /// Room for this many tokens.
  explicit Vocabulary(size_t capacity);

  /// A later id for a token replaces an earlier one. Throws InputError for an id that is not possible.
  void add(std::string_view token, int64_t id);

  [[nodiscard]] std::optional<TokenId> find(std::string_view token) const;
  /// Empty when no token has this id.
  [[nodiscard]] std::string_view token(TokenId id) const;
  /// The number of tokens, which is less than `id_end` when ids are skipped.
  [[nodiscard]] int64_t count() const { return count_; }
  /// One more than the largest id.
  [[nodiscard]] int64_t id_end() const { return static_cast<int64_t>(by_id_.size()); }

 private:
  struct Entry {
    uint32_t offset = 0;
    uint32_t length = 0;
    TokenId id = -1;
  };

  [[nodiscard]] std::string_view text_of(const Entry& entry) const { return {&text_[entry.offset], entry.length}; }
  /// The slot that holds the token, or the free one where it belongs.
  [[nodiscard]] size_t slot_of(std::string_view token) const;

  std::string text_;
  std::vector<Entry> by_id_;
  std::vector<Entry> slots_;
  int64_t count_ = 0;
};

}  // namespace burnish::tokenizer
