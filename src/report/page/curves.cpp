#include <algorithm>
#include <optional>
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
  const bool is_only_evaluated = std::ranges::all_of(curves, &Curve::is_evaluation);
  const std::string title = is_only_evaluated ? std::string(of_evaluation) + metric : metric;
  return Html("<figure class=\"card{}\"><h3>{}</h3>{}<figcaption>{}</figcaption></figure>\n", is_wide ? " wide" : "",
              title, is_wide ? chart(title, curves, 1100, 300) : chart(title, curves, 350, 190), legend);
}

/// The one value that a metric has had in all runs, at more than one step.
std::optional<double> constant_value(const std::string& metric, std::span<const ShownRun> runs) {
  std::optional<double> first;
  bool has_length = false;
  for (const ShownRun& run : runs) {
    for (const std::string& name : {metric, std::string(of_evaluation) + metric}) {
      const auto found = run.curves.find(name);
      if (found == run.curves.end()) continue;
      first = first.value_or(found->second[0].value);
      if (std::ranges::any_of(found->second, [&](const Point& point) { return point.value != first; })) return {};
      has_length |= found->second[0].step != found->second.back().step;
    }
  }
  return has_length ? first : std::nullopt;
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
  Html constants;
  for (const bool routine : {false, true}) {
    for (const std::string& metric : metrics) {
      if (is_routine(metric) != routine) continue;
      if (const std::optional<double> value = constant_value(metric, runs)) {
        constants += Html("<span>{} <b>{}</b></span>", metric, short_number(*value));
      } else {
        figures += figure(metric, runs, false);
      }
    }
  }
  if (!constants.empty())
    figures += Html(R"(<figure class="card wide"><h3>Constant</h3><figcaption>{}</figcaption></figure>)", constants);
  return Html(
      "<p>By step, with the last values below. Evaluations are dashed. A long curve shows its means, in a band from "
      "its least to its greatest values.</p><div class=\"grid\">{}</div>",
      figures);
}

}  // namespace burnish
