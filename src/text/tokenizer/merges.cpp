#include "text/tokenizer/merges.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::tokenizer {

Merges::Merges(size_t capacity, std::string subword_prefix)
    : slots_(std::bit_ceil(capacity + capacity / 2 + 1)), subword_prefix_(std::move(subword_prefix)) {}

void Merges::add(std::string_view left, std::string_view right, const Vocabulary& vocabulary) {
  const auto id_of = [&](std::string_view token) {
    if (const auto id = vocabulary.find(token)) return *id;
    throw InputError(fmt::format("the merge of {} and {} needs the token {}, which is not in the vocabulary.",
                                 in_quotes(left), in_quotes(right), in_quotes(token)),
                     "Take the vocabulary and the merges from the same model.");
  };
  const std::string_view tail = right.substr(std::min(subword_prefix_.size(), right.size()));
  const Merge merge{id_of(left), id_of(right), id_of(std::string(left).append(tail)), count_++};
  require(count_ < slots_.size(), "merges stay within their capacity");
  slots_[slot_of(merge.left, merge.right)] = merge;
}

std::vector<Merge> Merges::by_rank() const {
  std::vector<Merge> merges = slots_;
  std::erase_if(merges, [](const Merge& merge) { return merge.left < 0; });
  std::ranges::sort(merges, {}, &Merge::rank);
  return merges;
}

void Merges::add_line(std::string_view line, const Vocabulary& vocabulary) {
  if (line.starts_with("#version")) return;
  if (std::ranges::count(line, ' ') != 1) {
    throw InputError(fmt::format("the merge {} is not two tokens with one space between them.", in_quotes(line)),
                     "Restore the file from where it came.");
  }
  const size_t space = line.find(' ');
  add(line.substr(0, space), line.substr(space + 1), vocabulary);
}

}  // namespace burnish::tokenizer
