#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "core/error.h"
#include "io/formats/json.h"
#include "report/page/page.h"

namespace burnish {
namespace {

/// Writes one HTML page about runs.
class ReportCommand final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  std::vector<std::string> runs_;
  std::string output_;
};

void ReportCommand::declare(OptionTable& table) {
  table.section("Report");
  table.option("runs", runs_, "The jobs' output folders. They may come right after the command, without this name.")
      .verbatim();
  table.option("output", output_, "The page. By default report.html: in the folder of one run, and here for several.");
}

void ReportCommand::run(const Invocation& call) {
  if (runs_.empty()) throw InputError("no run is named.", "Write `burnish report OUTPUT_DIR...`.");
  const Path page = !output_.empty() ? Path(output_) : runs_.size() == 1 ? Path(runs_[0]) / page_name : Path(page_name);
  if (std::error_code unreadable; is_directory(page, unreadable) || !page.has_filename()) {
    throw InputError(fmt::format("output {} is a folder.", page.string()), "Name a file, such as report.html.");
  }
  write_page({runs_.begin(), runs_.end()}, page);
  if (call.json) return call.console.result(to_line({{"output", page.string()}}));
  call.console.note(fmt::format("Wrote {}.", page.string()));
}

}  // namespace

std::unique_ptr<Command> make_report() { return std::make_unique<ReportCommand>(); }

}  // namespace burnish
