#include "comm/ending.h"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>

namespace burnish {
namespace {

using Kind = Ending::Kind;

constexpr int bad_input = 2;

/// A failure that is no single rank's fault reads as it would in one process.
std::optional<Ending> failure_ending(Ending failure, std::span<const Ending> endings, int size, bool is_final) {
  const auto is_alike = [&](const Ending& other) { return other.message == failure.message; };
  const auto is_alike_on_rank_0 = [&](const Ending& other) { return other.rank == 0 && is_alike(other); };
  if (std::ranges::count_if(endings, is_alike) == size) return failure;
  if (failure.status == bad_input && std::ranges::any_of(endings, is_alike_on_rank_0)) return failure;
  if (!is_final) return std::nullopt;
  failure.message = fmt::format("rank {}: {}", failure.rank, failure.message);
  return failure;
}

}  // namespace

std::string Ending::encode() const { return fmt::format("{} {} {}:{}", static_cast<int>(kind), status, rank, message); }

std::optional<Ending> Ending::decode(std::string_view text) {
  const size_t colon = text.find(':');
  std::istringstream numbers{std::string(text.substr(0, colon))};
  Ending ending;
  int kind = 0;
  if (colon == std::string_view::npos || !(numbers >> kind >> ending.status >> ending.rank)) return std::nullopt;
  if (kind < 0 || kind > static_cast<int>(Kind::died)) return std::nullopt;
  ending.kind = static_cast<Kind>(kind);
  ending.message = text.substr(colon + 1);
  return ending;
}

std::optional<Ending> job_ending(std::span<const Ending> endings, int size, bool has_timed_out) {
  const bool is_final = has_timed_out || std::ssize(endings) >= size;
  for (const Ending& ending : endings) {
    if (ending.kind == Kind::died) return ending;
    if (ending.kind == Kind::failed) return failure_ending(ending, endings, size, is_final);
  }
  if (const auto peer_lost = std::ranges::find(endings, Kind::peer_lost, &Ending::kind); peer_lost != endings.end()) {
    return is_final ? std::optional(*peer_lost) : std::nullopt;
  }
  if (std::ssize(endings) < size) return std::nullopt;
  // A signal counts wherever it was seen. The lowest rank knows best what was saved.
  return *std::ranges::min_element(endings, {}, [](const Ending& one) { return std::pair(one.status == 0, one.rank); });
}

}  // namespace burnish
