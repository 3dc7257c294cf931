#include "report/page/run.h"

#include <array>
#include <cmath>
#include <fstream>

#include "core/error.h"
#include "core/strings.h"
#include "report/completion_log.h"
#include "report/metrics_log.h"
#include "report/run_record.h"

namespace burnish {
namespace {

constexpr size_t sampled_steps = 5;
constexpr size_t samples_per_step = 4;

std::string colour_of(size_t number) {
  constexpr std::array first = {"#2b7bd6", "#e8731a", "#1e9e6e", "#c94f9b", "#8662d9", "#b8960c", "#1aa3b8", "#d64545"};
  return number < first.size() ? first[number] : fmt::format("hsl({} 50% 52%)", number * 137 % 360);
}

/// The file may be large, so only the lines that are shown are parsed.
std::map<int64_t, std::vector<Json>> read_samples(const Path& path) {
  std::ifstream file(path);
  // A line starts with its step.
  std::vector<std::vector<std::streamoff>> places_by_step;
  std::string start;
  std::streamoff place = 0;
  for (std::string text; std::getline(file, text) && !file.eof(); place += std::ssize(text) + 1) {
    const std::string_view own = std::string_view(text).substr(0, text.find(','));
    if (own != start || places_by_step.empty()) places_by_step.emplace_back();
    start = own;
    places_by_step.back().push_back(place);
  }
  std::map<int64_t, std::vector<Json>> samples;
  const size_t steps = std::min(places_by_step.size(), sampled_steps);
  for (size_t i = 0; i < steps; ++i) {
    const auto& places = places_by_step[i * (places_by_step.size() - 1) / std::max<size_t>(steps - 1, 1)];
    const size_t count = std::min(places.size(), samples_per_step);
    for (size_t j = 0; j < count; ++j) {
      std::string text;
      file.clear();
      std::getline(file.seekg(places[j * places.size() / count]), text);
      if (const std::optional<Json> line = parse_log_line(text)) samples[line->at("step")].push_back(*line);
    }
  }
  return samples;
}

}  // namespace

ShownRun::ShownRun(const Path& output, size_t number)
    : folder(output), name(output), colour(colour_of(number)), record(read_run_record(output)) {
  const Path log = output / MetricsLog::file_name;
  if (std::error_code unreadable; !is_regular_file(log, unreadable) || !std::ifstream(log)) {
    throw InputError(fmt::format("{}: has no {} that can be read.", output.string(), MetricsLog::file_name),
                     "Name the output_dir of a training job that has begun.");
  }
  if (const Json& options = member(record, "options"); options.is_object() && is_set(options, "run_name"))
    name = text_of(options["run_name"]);
  for_each_log_line(log, [&](const Json& line) {
    last_step = line["step"];
    for (const auto& [metric, value] : line.items()) {
      if (metric != "step" && value.is_number())
        curves[metric].push_back({static_cast<double>(last_step), value.get<double>()});
    }
  });
  samples = read_samples(output / completion_log_name);
}

Html ShownRun::label() const { return Html(R"(<i class="dot" style="background:{}"></i>{})", colour, name); }

std::string ShownRun::headline() const {
  if (has(record, "headline")) return text_of(record["headline"]);
  return curves.contains("objective/scores") ? "objective/scores" : curves.contains("reward") ? "reward" : "loss";
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : to_line(value); }

std::string short_number(double value) {
  const double size = std::abs(value);
  return size >= 1000 && size < 1e12 ? with_commas(std::llround(value)) : fmt::format("{:.4g}", value);
}

}  // namespace burnish
