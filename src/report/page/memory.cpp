#include "core/memory.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "report/page/sections.h"
#include "report/run_record.h"

namespace burnish {
namespace {

constexpr std::array parts = {"weights", "gradients", "optimizer", "activations", "kv_cache", "buffers"};

double bytes_in(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_number() ? std::clamp(value.get<double>(), 0.0, 1e18) : 0;
}

std::string size_of(double bytes) { return byte_size(std::llround(bytes)); }

/// The host or the device of ranks that have one plan.
struct Place {
  Html name;
  const Json* parts;
  double planned = 0;
  /// Of the fullest; 0 when none was measured.
  double measured = 0;
};

void add_places(const ShownRun& run, std::vector<Place>& places) {
  const Json& plans = member(run.record, "planned_memory");
  const Json& peaks = member(run.record, "peak_memory");
  if (!plans.is_array() || !peaks.is_array()) return;
  const bool has_device = !peaks.empty() && member(peaks[0], "device_bytes").is_number();
  for (size_t first = 0, end = 0; first < plans.size(); first = end) {
    const Json& plan = plans[first];
    while (end < plans.size() && plans[end] == plan) ++end;
    const std::string ranks =
        end - first > 1 ? fmt::format("ranks {}-{}", first, end - 1) : fmt::format("rank {}", first);
    const auto add = [&](const std::string& where, const char* parts_key) {
      Place place{Html("{}<small>{}, {}</small>", run.label(), ranks, where), &member(plan, parts_key),
                  bytes_in(plan, where + "_bytes")};
      for (size_t rank = first; rank < std::min(end, peaks.size()); ++rank)
        place.measured = std::max(place.measured, bytes_in(peaks[rank], where + "_bytes"));
      if (place.planned > 0) places.push_back(place);
    };
    if (has_device) add("device", "parts");
    add("host", "host_parts");
  }
}

}  // namespace

Html memory_section(std::span<const ShownRun> runs) {
  std::vector<Place> places;
  for (const ShownRun& run : runs) add_places(run, places);
  if (places.empty()) return {};
  double most = 0;
  for (const Place& place : places) most = std::max({most, place.planned, place.measured});
  const auto bar = [&](const char* kind, double bytes) {
    return Html(R"(<i class="{0}" style="width:{1:.2f}%" title="{0}: {2}"></i>)", kind, 100 * bytes / most,
                size_of(bytes));
  };
  Html rows;
  for (const Place& place : places) {
    Html planned;
    for (const char* part : parts) planned += bar(part, bytes_in(*place.parts, part));
    const std::string measured = place.measured == 0 ? "not measured"
                                                     : fmt::format("measured {} ({:+.0f}%)", size_of(place.measured),
                                                                   100 * (place.measured / place.planned - 1));
    rows += Html(
        R"(<tr><td>{}</td><td class="bars"><div>{}</div><div>{}</div></td><td class="sizes">planned {}<br>{}</td></tr>)",
        place.name, planned, bar("measured", place.measured), size_of(place.planned), measured);
  }
  Html legend;
  for (const char* part : parts) legend += Html(R"(<span><i class="dot {0}"></i>{0}</span>)", part);
  return Html(
      "<p>Each rank's plan, above the peak that was measured. Until a run has finished, only rank 0 is measured.</p>"
      R"(<figure class="card"><table>{}</table><figcaption>{}<span><i class="dot measured"></i>measured</span></figcaption></figure>)",
      rows, legend);
}

}  // namespace burnish
