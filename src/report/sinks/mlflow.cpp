#include <cctype>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "core/strings.h"
#include "report/run_record.h"
#include "report/sinks/mlflow_client.h"
#include "report/sinks/sink.h"

namespace burnish {
namespace {

/// By this tag, a resume finds its run.
constexpr const char* id_tag = "burnish.id";

int64_t milliseconds(double seconds) { return std::llround(1000 * seconds); }

/// MLflow takes few characters in a name, and none that is not also a plain relative path.
std::string key_of(const std::string& name) {
  std::string key = name.empty() ? "_" : name.substr(0, 250);
  const bool is_path =
      Path(key).lexically_normal().native() == key && key[0] != '/' && key[0] != '.' && key.back() != '/';
  const std::string_view signs = is_path ? "_- :./" : "_- :";
  for (char& letter : key) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && signs.find(letter) == std::string::npos) letter = '_';
  }
  return key;
}

/// Servers before 2.8 take 500 characters.
Json entry(const std::string& key, const Json& value) {
  return {{"key", key},
          {"value", printable(value.is_string() ? value.get<std::string>() : to_line(value)).substr(0, 496)}};
}

Json number(double value) {
  return std::isfinite(value) ? Json(value) : Json(std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

class Mlflow final : public Sink {
 public:
  Mlflow(const RunFacts& facts, const std::stop_token& stop) : facts_(facts), client_(facts, stop) {}

  std::string open() override {
    const Json tags = users_tags();
    const Json run = find_run();
    const Json& info = member(run, "info");
    id_ = field<std::string>(info, "run_id");
    Json update = {{"run_id", id_}, {"status", "RUNNING"}};
    if (!facts_.report.run_name.empty()) update["run_name"] = facts_.report.run_name;
    client_.call("runs/update", update);
    log("tags", tags, 100);
    log_options(member(member(run, "data"), "params"));
    if (facts_.resumes) {
      for (const Json& metric : member(member(run, "data"), "metrics")) {
        // A 64-bit number may come as text.
        const Json step = metric.value("step", Json(0));
        last_steps_[field<std::string>(metric, "key")] =
            step.is_string() ? std::stoll(step.get<std::string>()) : step.get<int64_t>();
      }
    }
    return fmt::format("{}/#/experiments/{}/runs/{}", client_.public_address(),
                       field<std::string>(info, "experiment_id"), id_);
  }

  void write(std::span<const LogLine> lines) override {
    Json metrics = Json::array();
    for (const auto& [step, time, values] : lines) {
      for (const auto& [name, value] : values) {
        const std::string key = key_of(name);
        if (const auto last = last_steps_.find(key); last != last_steps_.end() && step <= last->second) continue;
        metrics.push_back({{"key", key}, {"value", number(value)}, {"timestamp", milliseconds(time)}, {"step", step}});
      }
    }
    // The server keeps one of two equal points, so this may be tried again.
    log("metrics", metrics, 1000);
  }

  void close(RunEnd end) override {
    const char* status = end == RunEnd::finished ? "FINISHED" : end == RunEnd::stopped ? "KILLED" : "FAILED";
    client_.call("runs/update",
                 {{"run_id", id_}, {"status", status}, {"end_time", milliseconds(seconds_since_1970())}});
  }

 private:
  [[nodiscard]] Json users_tags() const {
    Json tags = Json::array();
    const std::string text = facts_.setting("MLFLOW_TAGS");
    if (text.empty()) return tags;
    const Json given = parse_json(text, "MLFLOW_TAGS");
    if (!given.is_object()) throw Error("MLFLOW_TAGS is no JSON object.", R"(Write it like {"team": "search"}.)");
    for (const auto& [name, value] : given.items()) tags.push_back(entry(key_of(name), value));
    return tags;
  }

  std::string find_experiment() {
    const std::string name = facts_.setting("MLFLOW_EXPERIMENT_NAME", facts_.report.project);
    if (name.empty()) {
      const std::string id = facts_.setting("MLFLOW_EXPERIMENT_ID");
      return id.empty() ? "0" : id;
    }
    const std::string query = "experiments/get-by-name?experiment_name=" + url_encoded(name);
    Json found = client_.call(query, {}, "RESOURCE_DOES_NOT_EXIST");
    if (found.is_null()) {
      // Another job of a sweep may be faster.
      client_.call("experiments/create", {{"name", name}}, "RESOURCE_ALREADY_EXISTS");
      found = client_.call(query);
    }
    return field<std::string>(member(found, "experiment"), "experiment_id");
  }

  Json find_run() {
    if (const std::string named = facts_.setting("MLFLOW_RUN_ID"); !named.empty())
      return client_.call("runs/get?run_id=" + url_encoded(named))["run"];
    const std::string experiment = find_experiment();
    const Json found = client_.call("runs/search", {{"experiment_ids", Json::array({experiment})},
                                                    {"filter", fmt::format("tags.`{}` = '{}'", id_tag, facts_.id)},
                                                    {"max_results", 1}});
    if (const Json& runs = member(found, "runs"); !runs.empty()) return runs.front();
    return client_.call("runs/create", {{"experiment_id", experiment},
                                        {"start_time", milliseconds(seconds_since_1970())},
                                        {"tags", Json::array({entry(id_tag, facts_.id)})}})["run"];
  }

  /// A parameter can never change, so a new value becomes a tag.
  void log_options(const Json& earlier) {
    Json params = Json::array();
    Json changes = Json::array();
    for (const auto& [name, value] : facts_.options.items()) {
      const Json param = Json::parse(to_line(entry(name, value)));
      const auto before = std::find_if(earlier.begin(), earlier.end(),
                                       [&](const Json& one) { return member(one, "key") == param["key"]; });
      if (before == earlier.end()) {
        params.push_back(param);
      } else if (before->value("value", Json("")) != param["value"]) {
        changes.push_back(entry("changed." + name, value));
      }
    }
    log("params", params, 100);
    log("tags", changes, 100);
  }

  void log(const char* kind, const Json& items, ptrdiff_t most_at_once) {
    for (auto first = items.begin(); first != items.end();) {
      const auto last = first + std::min(most_at_once, items.end() - first);
      client_.call("runs/log-batch", {{"run_id", id_}, {kind, Json(first, last)}});
      first = last;
    }
  }

  const RunFacts& facts_;
  MlflowClient client_;
  std::string id_;
  /// Of each metric, before the resume. The server cannot forget a point.
  std::map<std::string, int64_t> last_steps_;
};

}  // namespace

std::unique_ptr<Sink> mlflow_sink(const RunFacts& facts, const std::stop_token& stop) {
  return std::make_unique<Mlflow>(facts, stop);
}

}  // namespace burnish
