#include "io/hub/hub_writer.h"

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {

HubWriter::Answer HubWriter::send_once(HttpRequest request, std::string_view doing, std::initializer_list<int> expected,
                                       bool is_signed_url) {
  const std::string origin = origin_of(request.url);
  if (origin.empty()) throw Error(fmt::format("the hub gave no usable address while {}.", doing), "Check HF_ENDPOINT.");
  std::string text;
  if (!is_signed_url && origin == origin_of(settings_.endpoint)) request.bearer_token = settings_.token;
  // The hub may check a large file or commit for a while before it answers.
  request.timeout = settings_.timeout * 4;
  request.receives_errors = true;
  request.receive = [&](const HttpResponse&, std::string_view bytes) {
    text += bytes;
    if (std::ssize(text) > max_config_bytes) throw Error("the hub's answer has no end.", "Check HF_ENDPOINT.");
  };
  Answer answer{http_.send(request), Json::parse(text, nullptr, /*allow_exceptions=*/false)};
  if (answer.body.is_discarded()) answer.body = nullptr;
  const int status = answer.response.status;
  if (answer.response.ok() || std::ranges::count(expected, status) > 0) return answer;

  const Json& reason = member(answer.body, "error");
  const std::string problem =
      fmt::format("{} answers with status {} while {}{}", origin, status, doing,
                  reason.is_string() ? ": " + printable(reason.get<std::string>().substr(0, 400)) : ".");
  retries_.throw_if_busy(answer.response, problem);
  if (is_signed_url) throw Error(problem, "Try again.");
  throw InputError(problem, status == 401 || status == 403
                                ? "Set HF_TOKEN to a token that may write to that repository."
                                : "Check the repository's name and branch, and HF_ENDPOINT.");
}

HubWriter::Answer HubWriter::send(const HttpRequest& request, std::string_view doing,
                                  std::initializer_list<int> expected, bool is_signed_url) {
  Answer answer;
  retries_.persist([&] { answer = send_once(request, doing, expected, is_signed_url); });
  return answer;
}

}  // namespace burnish
