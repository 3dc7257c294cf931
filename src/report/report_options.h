#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/options.h"

namespace burnish {

/// Where a run shows itself, besides metrics.jsonl. None of these changes the result.
struct ReportOptions {
  static constexpr const char* section = "Dashboards and plots";

  std::vector<std::string> report_to;
  std::string run_name;
  std::string project;
  std::string logging_dir;
  std::string python = "python3";
  double timeout = 30;
  bool plot_loss = false;

  void declare(OptionTable& table);

  /// Those of report_to that Burnish has, each once.
  [[nodiscard]] std::vector<std::string> dashboards() const;
  [[nodiscard]] bool names(std::string_view dashboard) const;
  /// A sentence on the others; empty when there are none.
  [[nodiscard]] std::string note_on_others() const;
};

}  // namespace burnish
