#include "train/data_messages.h"

#include <fmt/format.h>

#include "report/progress.h"

namespace burnish {

DataRequest request_on(Console& console, uint64_t seed, Need need) {
  const auto note = [&console](std::string_view text) { console.note(text); };
  return {.seed = seed,
          .need = need,
          .downloads = show_downloads(console),
          .note = note,
          .tell = note,
          .warn = [&console](std::string_view text) { console.warn(text); }};
}

void show_notes(const Dataset& rows, Console& console, std::string_view part) {
  // The counts of a sample would mislead.
  if (rows.thinning > 1) return;
  for (const std::string& note : rows.notes) console.warn(fmt::format("{}{}: {}", rows.source, part, note));
}

}  // namespace burnish
