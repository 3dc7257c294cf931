#include "report/sinks/mlflow_client.h"

#include <utility>

#include <fmt/format.h>

#include "report/run_record.h"

namespace burnish {

MlflowClient::MlflowClient(const RunFacts& facts, std::stop_token stop)
    : base_{.url = facts.setting("MLFLOW_TRACKING_URI"),
            .user = facts.setting("MLFLOW_TRACKING_USERNAME"),
            .password = facts.setting("MLFLOW_TRACKING_PASSWORD"),
            .receives_errors = true,
            .stop = std::move(stop)} {
  if (origin_of(base_.url).empty()) {
    throw Error(base_.url.empty() ? "MLFLOW_TRACKING_URI is not set." : "MLFLOW_TRACKING_URI is no HTTP address.",
                "Start `mlflow server`, and set the variable to the address that it prints.");
  }
  while (base_.url.ends_with('/')) base_.url.pop_back();
  // As in MLflow's own client, a user and a password beat a token.
  if (base_.password.empty()) base_.user.clear();
  if (base_.user.empty()) base_.bearer_token = facts.setting("MLFLOW_TRACKING_TOKEN");
}

std::string MlflowClient::public_address() const {
  const size_t path = base_.url.find('/', base_.url.find("//") + 2);
  return origin_of(base_.url) + (path == std::string::npos ? "" : base_.url.substr(path));
}

Json MlflowClient::call(const std::string& endpoint, const Json& body, std::string_view tolerated) {
  std::string text;
  HttpRequest request = base_;
  request.url += "/api/2.0/mlflow/" + endpoint;
  if (!body.is_null()) request.body = to_line(body);
  request.receive = [&](const HttpResponse&, std::string_view piece) {
    text += piece;
    if (std::ssize(text) > max_config_bytes) throw Error("the server's answer has no end.");
  };
  const int status = http_.send(request).status;
  Json answer = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (status == 200 && answer.is_object()) return answer;
  if (member(answer, "error_code") == tolerated) return nullptr;

  std::string problem = fmt::format("{} answered {} with status {}.", origin_of(base_.url),
                                    endpoint.substr(0, endpoint.find('?')), status);
  if (status == 401 || status == 403) {
    throw Error(problem, "Check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.");
  }
  const Json& message = member(answer, "message");
  if (message.is_string()) problem += fmt::format(" {:.300}", message.get<std::string>());
  if (status == 408 || status == 429 || status >= 500) throw TransientError(problem);
  throw Error(problem, message.is_string() ? "" : "Check that MLFLOW_TRACKING_URI names a tracking server.");
}

}  // namespace burnish
