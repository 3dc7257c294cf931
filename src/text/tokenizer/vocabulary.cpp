#include "text/tokenizer/vocabulary.h"

#include <bit>
#include <functional>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::tokenizer {

Vocabulary::Vocabulary(size_t capacity) : slots_(std::bit_ceil(capacity + capacity / 2 + 1)) {
  by_id_.reserve(capacity);
}

void Vocabulary::add(std::string_view token, int64_t id) {
  if (!is_possible_id(id)) {
    throw InputError(fmt::format("the token {} has the id {}, but ids must be from 0 to {}.", in_quotes(token), id,
                                 with_commas(id_limit - 1)),
                     "Restore the file from where it came.");
  }
  Entry& slot = slots_[slot_of(token)];
  if (slot.id < 0) ++count_;
  require(count_ < std::ssize(slots_), "a vocabulary stays within its capacity");
  slot = {static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(token.size()), static_cast<TokenId>(id)};
  text_ += token;
  if (id >= id_end()) by_id_.resize(id + 1);
  by_id_[id] = slot;
}

std::optional<TokenId> Vocabulary::find(std::string_view token) const {
  const TokenId id = slots_[slot_of(token)].id;
  return id < 0 ? std::nullopt : std::optional(id);
}

std::string_view Vocabulary::token(TokenId id) const { return id >= 0 && id < id_end() ? text_of(by_id_[id]) : ""; }

size_t Vocabulary::slot_of(std::string_view token) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>{}(token)&mask;
  while (slots_[slot].id >= 0 && text_of(slots_[slot]) != token) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace burnish::tokenizer
