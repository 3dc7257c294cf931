#include "report/run_record.h"

#include <fstream>

#include "core/error.h"

namespace burnish {
namespace {

Json read_record(const Path& file) {
  try {
    Json record = read_json_object(file);
    return record.contains("burnish_version") ? record : Json::object();
  } catch (const InputError&) {
    return Json::object();
  }
}

}  // namespace

Json read_run_record(const Path& folder) { return read_record(folder / run_record_name); }

bool is_run_record(const Path& file) { return !read_record(file).empty(); }

std::optional<Json> parse_log_line(std::string_view text) {
  try {
    Json line = parse_json(text, "a log");
    return member(line, "step").is_number_integer() ? std::optional(std::move(line)) : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void for_each_log_line(const Path& file, const std::function<void(const Json&)>& use) {
  std::ifstream stream(file);
  for (std::string text; std::getline(stream, text);) {
    if (const std::optional<Json> line = parse_log_line(text)) use(*line);
  }
}

}  // namespace burnish
