#include "train/agreement.h"

#include "core/error.h"

namespace burnish {

std::optional<Disagreement> find_disagreement(const Json& mine, const Group& ranks) {
  const std::vector<std::string> texts = ranks.all_gather_text(to_line(mine));
  const Json first = Json::parse(texts[0]);
  for (size_t rank = 1; rank < texts.size(); ++rank) {
    const Json other = Json::parse(texts[rank]);
    for (const auto& [key, value] : first.items()) {
      if (const Json theirs = other.value(key, Json("unknown")); theirs != value) return {{key, rank, value, theirs}};
    }
  }
  return std::nullopt;
}

Json from_leader(const Group& ranks, const std::function<std::optional<Json>()>& attempt) {
  std::string text;
  while (text.empty()) {
    try {
      if (const auto result = ranks.rank() == 0 ? attempt() : std::nullopt) text = to_line({{"result", *result}});
    } catch (const Error& error) {
      const bool is_input = dynamic_cast<const InputError*>(&error) != nullptr;
      text = to_line({{"problem", error.problem()}, {"remedy", error.remedy()}, {"is_input", is_input}});
    }
    text = ranks.all_gather_text(text)[0];
  }
  Json outcome = Json::parse(text);
  if (outcome.contains("result")) return std::move(outcome["result"]);
  const auto problem = field<std::string>(outcome, "problem");
  if (field<bool>(outcome, "is_input")) throw InputError(problem, field<std::string>(outcome, "remedy"));
  throw Error(problem, field<std::string>(outcome, "remedy"));
}

std::optional<int> signal_on_any_rank(std::optional<int> mine, const Ranks& ranks) {
  for (const std::string& number : ranks.all.all_gather_text(mine ? std::to_string(*mine) : "")) {
    if (!number.empty()) return std::stoi(number);
  }
  return std::nullopt;
}

}  // namespace burnish
