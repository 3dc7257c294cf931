#include "report/comparison_table.h"

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {
namespace {

std::string figure(const Json& value, bool has_sign = false) {
  if (!value.is_number()) return "-";
  return has_sign ? fmt::format("{:+.3f}", value.get<double>()) : fmt::format("{:.3f}", value.get<double>());
}

}  // namespace

std::vector<std::vector<std::string>> comparison_cells(const Json& summary) {
  const Json& models = summary["models"];
  std::vector<std::vector<std::string>> cells(models.size() + 1);
  const auto add = [&](std::string heading, const auto& cell_of) {
    cells[0].push_back(std::move(heading));
    for (size_t i = 0; i < models.size(); ++i) cells[i + 1].push_back(cell_of(models[i]));
  };
  add("Model", [](const Json& model) { return printable(model["name"].get<std::string>()); });
  add("Mean ± SE", [](const Json& model) { return figure(model["mean"]) + " ± " + figure(model["standard_error"]); });
  if (models.size() > 1) {
    add("Difference (95% interval)", [](const Json& model) {
      const Json& found = member(model, "difference");
      return found.is_null() ? ""
                             : fmt::format("{} ({} to {})", figure(found["mean"], true), figure(found["low"], true),
                                           figure(found["high"], true));
    });
  }
  const Json& metrics = models[0]["metrics"];
  size_t rewards = 0;
  for (const auto& [name, value] : metrics.items()) rewards += name.starts_with("rewards/") ? 1 : 0;
  for (const auto& [name, value] : metrics.items()) {
    const bool is_reward = name.starts_with("rewards/");
    if (is_reward ? rewards == 1 : !name.starts_with("pass@")) continue;
    add(is_reward ? printable(name.substr(8, name.rfind('/') - 8)) : name,
        [&](const Json& model) { return figure(model["metrics"][name]); });
  }
  add("Tokens", [](const Json& model) { return fmt::format("{:.0f}", model["metrics"]["length"].get<double>()); });
  add("Cut off",
      [](const Json& model) { return fmt::format("{:.0f}%", 100 * model["metrics"]["clipped_ratio"].get<double>()); });
  return cells;
}

std::string comparison_text(const Json& summary) {
  const auto cells = comparison_cells(summary);
  std::vector<size_t> widths(cells[0].size());
  const auto width_of = [](const std::string& text) -> size_t {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
  };
  for (const auto& row : cells) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const auto& row : cells) {
    text += fmt::format("{}{:<{}}", text.empty() ? "" : "\n", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
  }
  if (cells.size() > 2) text += "\n";
  for (const Json& model : summary["models"]) {
    if (has(model, "difference")) text += "\n" + printable(model["difference"]["verdict"].get<std::string>());
  }
  return text;
}

}  // namespace burnish
