#include "report/page/page.h"

#include <algorithm>
#include <fstream>

#include "core/error.h"
#include "core/strings.h"
#include "core/version.h"
#include "report/page/sections.h"
#include "report/page/style.h"
#include "report/progress.h"
#include "report/run_record.h"

namespace burnish {
namespace {

constexpr std::string_view first_line = "<!doctype html><!-- A report of Burnish -->";

std::vector<ShownRun> read_runs(const std::vector<Path>& folders) {
  std::vector<ShownRun> runs;
  std::map<std::string, int> uses;
  for (const Path& folder : folders) ++uses[runs.emplace_back(folder, runs.size()).name];
  for (ShownRun& run : runs) {
    if (uses[run.name] > 1) run.name = run.folder;
  }
  return runs;
}

Html overview_row(const ShownRun& run) {
  const auto text = [](const Json& value) { return value.is_null() ? "" : text_of(value); };
  const auto number = [&](const char* key) {
    const Json& value = member(run.record, key);
    return value.is_number() ? std::clamp(value.get<double>(), 0.0, 1e12) : 0;
  };
  // The record is written less often than the log, which may leave out the last steps.
  std::string steps = short_number(std::max(static_cast<double>(run.last_step), number("step")));
  if (number("total_steps") > 0) steps += " of " + short_number(number("total_steps"));
  Html results;
  for (const std::string& metric : {run.headline(), "eval_" + run.headline()}) {
    if (const auto found = run.curves.find(metric); found != run.curves.end())
      results += Html("<div>{} <b>{}</b></div>", metric, short_number(found->second.back().value));
  }
  return Html(
      "<tr><td>{}<small>{}</small></td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
      run.label(), text(member(member(run.record, "options"), "model_name_or_path")),
      text(member(run.record, "method")), text(member(run.record, "status")), steps,
      number("seconds") > 0 ? clock_time(number("seconds")) : "", text(member(run.record, "layout")), results);
}

void write_html(const std::string& title, const Html& body, const Path& file) {
  const Html page(R"(
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1>
{2}<footer>Burnish {3}</footer></body></html>
)",
                  title, Html(page_style), body, version());
  if (file.has_parent_path()) make_folder(file.parent_path());
  write_file(file, std::string(first_line) + page.markup());
}

}  // namespace

void write_page(const std::vector<Path>& folders, const Path& file) {
  if (is_regular_file(file) && file_size(file) > 0 && !is_page(file)) {
    throw InputError(fmt::format("{} is not a report that Burnish wrote, so it stays.", file.string()),
                     "Move it away, or name another file with `burnish report --output`.");
  }
  const std::vector<ShownRun> runs = read_runs(folders);
  Html rows;
  for (const ShownRun& run : runs) rows += overview_row(run);
  Html body(R"(<div class="card"><table class="runs"><tr><th>Run</th><th>Method</th><th>Status</th><th>Steps</th>)"
            "<th>Time</th><th>Layout</th><th>Last</th></tr>{}</table></div>\n",
            rows);
  const auto add = [&](const char* title, const Html& section) {
    if (!section.empty()) body += Html("<h2>{}</h2>\n{}\n", title, section);
  };
  add("Curves", curves_section(runs));
  add("Memory", memory_section(runs));
  add("Samples", samples_section(runs));
  add("Options", options_section(runs));
  write_html(runs.size() == 1 ? runs[0].name : counted(std::ssize(runs), "run"), body, file);
}

void write_comparison_page(const Json& summary, std::span<const Json> answers, const Path& file) {
  write_html(
      fmt::format("{} on {}", counted(std::ssize(summary["models"]), "model"), counted(std::ssize(answers), "row")),
      comparison_section(summary, answers), file);
}

bool is_page(const Path& file) {
  std::string line;
  return std::getline(std::ifstream(file), line) && line == first_line;
}

}  // namespace burnish
