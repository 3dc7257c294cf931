#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace burnish::tokenizer {

/// Joins two neighbouring tokens. Lower ranks are applied first.
struct Merge {
  TokenId left = -1;
  TokenId right = -1;
  TokenId joined = -1;
  uint32_t rank = 0;
};

/// The merges of a BPE model, by the pair of tokens that they join.
class Merges {
 public:
  /// Room for this many. `subword_prefix`, such as "##", starts each right-hand token and is lost in joining.
  Merges(size_t capacity, std::string subword_prefix);

  /// Adds the merge of the next rank. Throws InputError when one of its three tokens is not in the vocabulary.
  void add(std::string_view left, std::string_view right, const Vocabulary& vocabulary);
  /// The same for a line of merges.txt, such as "Ġ t". Its "#version" header is skipped.
  void add_line(std::string_view line, const Vocabulary& vocabulary);

  /// Null when the two do not merge.
  [[nodiscard]] const Merge* find(TokenId left, TokenId right) const {
    const Merge& merge = slots_[slot_of(left, right)];
    return merge.left < 0 ? nullptr : &merge;
  }

  [[nodiscard]] std::vector<Merge> by_rank() const;

 private:
  [[nodiscard]] size_t slot_of(TokenId left, TokenId right) const {
    const size_t mask = slots_.size() - 1;
    const uint64_t pair = static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
    size_t slot = ((pair ^ pair >> 21) * 0x9e3779b97f4a7c15U >> 32) & mask;
    while (slots_[slot].left >= 0 && (slots_[slot].left != left || slots_[slot].right != right))
      slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<Merge> slots_;
  std::string subword_prefix_;
  uint32_t count_ = 0;
};

}  // namespace burnish::tokenizer
