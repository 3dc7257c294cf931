#include "method/agreement.h"

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {

void require_same_on_all_ranks(const Json& facts, const Ranks& ranks) {
  const std::vector<std::string> texts = ranks.all.all_gather_text(to_line(facts));
  const Json first = Json::parse(texts[0]);
  for (size_t rank = 1; rank < texts.size(); ++rank) {
    const Json theirs = Json::parse(texts[rank]);
    for (const auto& [name, value] : first.items()) {
      if (theirs.value(name, Json()) == value) continue;
      throw InputError(fmt::format("ranks 0 and {} differ in their {}.", rank, name),
                       "Give every machine the same files, and the same release of Burnish.");
    }
  }
}

std::optional<int> signal_on_any_rank(std::optional<int> mine, const Ranks& ranks) {
  for (const std::string& number : ranks.all.all_gather_text(mine ? std::to_string(*mine) : "")) {
    if (!number.empty()) return std::stoi(number);
  }
  return std::nullopt;
}

}  // namespace burnish
