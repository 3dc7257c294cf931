#include "report/trainer_state.h"

#include <utility>

#include <fmt/format.h>

#include "report/metrics_log.h"
#include "report/run_record.h"

namespace burnish {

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
