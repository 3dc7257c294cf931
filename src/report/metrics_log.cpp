#include "report/metrics_log.h"

#include <fmt/format.h>

#include "core/error.h"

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

}  // namespace burnish
