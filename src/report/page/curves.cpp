#include <set>

#include "report/page/chart.h"
#include "report/page/sections.h"

namespace burnish {
namespace {

constexpr std::string_view of_evaluation = "eval_";

Html figure(const std::string& metric, std::span<const ShownRun> runs, bool is_wide) {
  std::vector<Curve> curves;
  Html legend;
  for (const ShownRun& run : runs) {
    Html last;
    for (const bool is_evaluation : {false, true}) {
      const auto found = run.curves.find(is_evaluation ? std::string(of_evaluation) + metric : metric);
      if (found == run.curves.end()) continue;
      curves.push_back({&run, &found->second, is_evaluation});
      last += Html(" {}<b>{}</b>", is_evaluation ? "eval " : "", short_number(found->second.back().value));
    }
    if (last.empty()) continue;
    legend += Html(R"(<span title="{}"><i class="dot" style="background:{}"></i>{}{}</span>)", run.name, run.colour,
                   is_wide && runs.size() > 1 ? run.name : "", last);
  }
  return Html("<figure class=\"card{}\"><h3>{}</h3>{}<figcaption>{}</figcaption></figure>\n", is_wide ? " wide" : "",
              metric, is_wide ? chart(metric, curves, 1100, 300) : chart(metric, curves, 350, 190), legend);
}

/// Bookkeeping comes last.
bool is_routine(const std::string& metric) {
  return std::set<std::string>{"epoch", "episode", "learning_rate", "num_tokens", "runtime", "step_time"}.contains(
      metric);
}

}  // namespace

Html curves_section(std::span<const ShownRun> runs) {
  std::set<std::string> metrics;
  for (const ShownRun& run : runs) {
    for (const auto& [name, points] : run.curves)
      metrics.insert(name.starts_with(of_evaluation) ? name.substr(of_evaluation.size()) : name);
  }
  if (metrics.empty()) return {};
  Html figures;
  for (const ShownRun& run : runs) {
    if (const std::string headline = run.headline(); metrics.erase(headline) > 0)
      figures += figure(headline, runs, true);
  }
  if (metrics.erase("loss") > 0) figures += figure("loss", runs, false);
  for (const bool routine : {false, true}) {
    for (const std::string& metric : metrics) {
      if (is_routine(metric) == routine) figures += figure(metric, runs, false);
    }
  }
  return Html(
      "<p>By step, with the last values below. Evaluations are dashed. A long curve shows its means, in a band from "
      "its "
      "least to its greatest values.</p><div class=\"grid\">{}</div>",
      figures);
}

}  // namespace burnish
