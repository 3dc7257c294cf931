#include "report/metrics_log.h"

#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "report/run_record.h"

namespace burnish {

Json to_json(const Metrics& metrics) {
  Json object = Json::object();
  for (const auto& [name, value] : metrics) {
    object[name] = name.ends_with("num_tokens") || name == "episode" ? Json(static_cast<int64_t>(value)) : Json(value);
  }
  return object;
}

Metrics metrics_from(const Json& object) {
  Metrics metrics;
  for (const auto& [name, value] : object.items()) metrics.add(name, field<double>(object, name));
  return metrics;
}

MetricsLog::MetricsLog(const Path& folder, const std::string& earlier_lines) : path_(folder / file_name) {
  write_file(path_, earlier_lines);
  file_.open(path_, std::ios::app);
}

void MetricsLog::write(int64_t step, const Metrics& metrics) {
  Json line = {{"step", step}};
  line.update(to_json(metrics));
  if (!(file_ << to_line(line) + "\n" << std::flush)) {
    throw Error(fmt::format("{}: cannot be written.", path_.string()), "Check the free space and the permissions.");
  }
}

void MetricsLog::copy_to(const Path& folder) const { write_file(folder / file_name, read_file(path_)); }

void write_trainer_state(const Path& folder, const Json& fields) {
  // As text, since the tree of a long history would take ten times the memory.
  std::string text = "{\n";
  for (const auto& [name, value] : fields.items()) text += fmt::format("  {}: {},\n", to_line(name), to_line(value));
  text += "  \"log_history\": [";
  const char* separator = "\n    ";
  for_each_log_line(folder / MetricsLog::file_name,
                    [&](const Json& line) { text += std::exchange(separator, ",\n    ") + to_line(line); });
  write_file(folder / trainer_state_name, text + "\n  ]\n}\n");
}

}  // namespace burnish
