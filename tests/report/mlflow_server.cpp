#include "report/mlflow_server.h"

#include <mutex>
#include <thread>

#include <httplib.h>

namespace burnish::testing {
namespace {

Json refusal(const char* code) { return {{"error_code", code}, {"message", code}}; }

/// The real server shows only the last point of each metric.
Json as_shown(Json run) {
  Json last = Json::object();
  for (const Json& point : run["data"]["metrics"]) last[point["key"].get<std::string>()] = point;
  run["data"]["metrics"] = Json::array();
  for (const Json& point : last) run["data"]["metrics"].push_back(point);
  return run;
}

}  // namespace

struct MlflowServer::Parts {
  Json answer(const std::string& call, const httplib::Request& request, const Json& body) {
    if (call == "experiments/create") return {{"experiment_id", experiment = body["name"]}};
    if (call == "experiments/get-by-name") {
      if (request.get_param_value("experiment_name") != experiment) return refusal("RESOURCE_DOES_NOT_EXIST");
      return {{"experiment", {{"experiment_id", experiment}}}};
    }
    if (call == "runs/create") {
      const Json info = {{"run_id", std::to_string(runs.size())}, {"experiment_id", body["experiment_id"]}};
      const Json data = {{"tags", body["tags"]}, {"params", Json::array()}, {"metrics", Json::array()}};
      return {{"run", runs.emplace_back(Json{{"info", info}, {"data", data}})}};
    }
    if (call == "runs/search") {
      for (const Json& run : runs) {
        if (body["filter"].get<std::string>().ends_with("'" + run["data"]["tags"][0]["value"].get<std::string>() + "'"))
          return {{"runs", Json::array({as_shown(run)})}};
      }
      return Json::object();
    }
    const size_t number = std::stoul(body.value("run_id", request.get_param_value("run_id")));
    if (number >= runs.size()) return refusal("RESOURCE_DOES_NOT_EXIST");
    Json& run = runs[number];
    if (call == "runs/get") return {{"run", as_shown(run)}};
    if (call == "runs/update") run["info"].update(body);
    for (const auto& [kind, most] : {std::pair{"tags", 100U}, {"params", 100U}, {"metrics", 1000U}}) {
      const Json items = body.value(kind, Json::array());
      if (items.size() > most) return refusal("INVALID_PARAMETER_VALUE");
      for (const Json& item : items) run["data"][kind].push_back(item);
    }
    return Json::object();
  }

  httplib::Server server;
  int port = 0;
  std::mutex mutex;
  std::string authorization;
  std::string experiment;
  std::vector<Json> runs;
  std::jthread listener;
};

MlflowServer::MlflowServer() : parts_(std::make_unique<Parts>()) {
  const auto handle = [this](const httplib::Request& request, httplib::Response& response) {
    while (hangs) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const std::scoped_lock lock(parts_->mutex);
    parts_->authorization = request.get_header_value("Authorization");
    if (faults > 0) {
      --faults;
      response.status = fault;
      return;
    }
    const Json answer =
        parts_->answer(request.matches[1], request, request.body.empty() ? Json::object() : Json::parse(request.body));
    response.status = answer.contains("error_code") ? 404 : 200;
    response.set_content(answer.dump(), "application/json");
  };
  httplib::Server& server = parts_->server;
  server.set_tcp_nodelay(true);
  server.Get("/api/2.0/mlflow/(runs/get|experiments/get-by-name)", handle);
  server.Post("/api/2.0/mlflow/(runs/(?:create|search|update|log-batch)|experiments/create)", handle);
  parts_->port = server.bind_to_any_port("127.0.0.1");
  parts_->listener = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

MlflowServer::~MlflowServer() {
  hangs = false;
  parts_->server.stop();
}

std::string MlflowServer::address() const { return "http://127.0.0.1:" + std::to_string(parts_->port); }

std::vector<Json> MlflowServer::runs() const {
  const std::scoped_lock lock(parts_->mutex);
  return parts_->runs;
}

std::string MlflowServer::last_authorization() const {
  const std::scoped_lock lock(parts_->mutex);
  return parts_->authorization;
}

}  // namespace burnish::testing
