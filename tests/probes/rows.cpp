// rows_probe reads a line of JSON with an entry of `datasets`, and prints a line with its rows or its error.
// It lets the comparison with `datasets` run hundreds of folders in one process, with no tokenizer.

#include <iostream>

#include "data/sources/job_files.h"

namespace burnish {
namespace {

Json answer(const std::string& entry) {
  Json result = {{"rows", Json::array()}, {"messages", Json::array()}};
  const auto say = [&](std::string_view text) { result["messages"].push_back(text); };
  try {
    const JobFiles job_files = find_job_files({.datasets = {entry}}, {}, {});
    job_files.reports.at(0).show({.tell = say, .warn = say});
    RowStream rows(job_files.train.at(0));
    rows.convert([](const Json& row, int64_t) { return row; },
                 [&](Json row) { result["rows"].push_back(std::move(row)); });
    for (const std::string& note : rows.finish().notes) say(note);
  } catch (const InputError& error) {
    result["error"] = error.what();
  }
  return result;
}

}  // namespace
}  // namespace burnish

int main() {
  for (std::string line; std::getline(std::cin, line);)
    std::cout << burnish::to_line(burnish::answer(line)) << '\n' << std::flush;
}
