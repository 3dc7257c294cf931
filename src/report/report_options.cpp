#include "report/report_options.h"

#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"

namespace burnish {
namespace {

constexpr std::array<std::string_view, 3> known = {"tensorboard", "mlflow", "wandb"};

}  // namespace

void ReportOptions::declare(OptionTable& table) {
  table.section(section);
  table.option("report_to", report_to, "The dashboards to log to: any of tensorboard, mlflow and wandb.")
      .alias("log_with");
  table.option("run_name", run_name, "The run's name in MLflow, wandb and reports.");
  table.option("project", project, "wandb's project and MLflow's experiment, in place of their variables.");
  table.option("logging_dir", logging_dir, "The folder for TensorBoard's files, in place of one in output_dir/runs.");
  table.option("report_python", python, "The interpreter that has wandb installed.");
  table.option("report_timeout", timeout, "Seconds to wait at the end for dashboards that lag behind.")
      .at_least(0)
      .at_most(1e6);
  table.option("plot_loss", plot_loss, "At the end, write report.html with the run's curves.");
}

bool ReportOptions::names(std::string_view dashboard) const {
  return std::ranges::any_of(report_to, [&](const std::string& name) { return lower_case(name) == dashboard; });
}

std::vector<std::string> ReportOptions::dashboards() const {
  std::vector<std::string> named;
  for (const std::string_view name : known) {
    if (names(name)) named.emplace_back(name);
  }
  return named;
}

std::string ReportOptions::note_on_others() const {
  std::vector<std::string> others = report_to;
  std::erase_if(others, [](const std::string& name) {
    return std::ranges::count(known, lower_case(name)) > 0 || lower_case(name) == "none" || as_boolean(name) == false;
  });
  if (others.empty()) return "";
  return fmt::format("report_to {} has no effect in Burnish. Name any of {}.", fmt::join(others, ", "),
                     fmt::join(known, ", "));
}

}  // namespace burnish
