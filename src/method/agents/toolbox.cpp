#include "method/agents/toolbox.h"

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {
namespace {

std::vector<std::string> specs_of(const AgentOptions& options) {
  std::vector<std::string> specs = options.tools;
  for (const std::string& spec : {options.environment_factory, options.rollout_function}) {
    if (!spec.empty()) specs.push_back(spec);
  }
  return specs;
}

}  // namespace

void AgentOptions::declare(OptionTable& table) {
  table.section("Tools");
  table.option("tools", tools, "Python functions that the model may call, or lists of them, each as FILE.py:NAME.");
  table.option("environment_factory", environment_factory,
               "Makes an environment for each rollout, whose public methods are tools too. As FILE.py:NAME.");
  table.option("rollout_func", rollout_function, "A function that makes the rollouts itself, as FILE.py:NAME.");
  table
      .option("max_tool_calling_iterations", most_rounds,
              "How many of a rollout's turns may have their calls answered.")
      .at_least(0);
  table.option("tool_timeout", timeout, "Seconds after which a call gets an error for its result.")
      .above(0)
      .at_most(1e6);
  table.option(
      "tool_threads", has_threads,
      "Run the tools of different rollouts side by side. Otherwise, all that are not async run in turn, on the "
      "main thread and with no tool_timeout.");
}

void AgentOptions::check(const Invocation& call) const {
  for (const std::string& spec : specs_of(*this)) {
    if (!names_python_object(spec))
      throw InputError(fmt::format("{} names no Python function or class.", in_quotes(spec)),
                       "Name one as FILE.py:NAME.");
  }
  if (offers_tools() && !rollout_function.empty()) {
    throw InputError("rollout_func makes whole rollouts, so no other tools or environment_factory can take part.",
                     "Call them within that function, or leave it out.");
  }
  if (!offers_tools())
    call.warn_without_effect({"max_tool_calling_iterations", "tool_timeout", "tool_threads"}, "there are no tools");
}

Toolbox::Toolbox(const AgentOptions& options, int64_t longest, PythonHosts& hosts, Console& console)
    : options_(options), host_(hosts.of(specs_of(options))), console_(console) {
  constexpr int64_t most_characters_in_a_token = 256;
  Json request = {{"tools", options.tools},
                  {"environment", options.environment_factory},
                  {"timeout", options.timeout},
                  {"threads", options.has_threads},
                  {"longest", most_characters_in_a_token * longest}};
  const Json answer = host_.prepare(
      {[&] { return request; }, options.environment_factory.empty() ? "the tools" : "the tools and environments",
       fmt::format("Name each as FILE.py:NAME that {} can import. A tool needs type hints, and a docstring that "
                   "describes its arguments.",
                   host_.interpreter())});
  schemas_ = answer["tools"];
  answer["rewards"].get_to(reward_names_);
}

Toolbox::Begun Toolbox::begin(const std::vector<std::string_view>& rows) {
  const auto request = [&] {
    Json all = Json::array();
    for (const std::string_view row : rows)
      all.push_back(options_.environment_factory.empty() ? Json::object() : Json::parse(row));
    return Json{{"begin", std::move(all)}, {"keeps_earlier", keeps_earlier_}};
  };
  const Json answer = host_.ask({request, "an environment", "Correct its factory or its reset."});
  keeps_earlier_ = true;
  Begun begun{answer["first"].get<int64_t>()};
  for (const Json& text : answer["observations"])
    begun.observations.push_back(text.is_null() ? "" : text.get<std::string>());
  return begun;
}

void Toolbox::start(int64_t rollout, const std::vector<ToolCall>& calls) {
  Json all = Json::array();
  for (const ToolCall& call : calls) all.push_back({{"name", call.name}, {"arguments", call.arguments}});
  host_.tell({{"start", rollout}, {"calls", std::move(all)}});
  most_calls_ = std::max(most_calls_, calls.size());
}

std::vector<std::vector<Toolbox::Result>> Toolbox::collect(std::span<const int64_t> rollouts) {
  const Json answer = host_.ask({[&] { return Json{{"collect", rollouts}}; }, "a tool", "Correct the tool.",
                                 options_.timeout * static_cast<double>(most_calls_)});
  for (const auto& [tool, error] : answer["first_errors"].items()) {
    console_.warn(
        fmt::format("a call of the tool {} has failed: {}\nThe model gets such an error as the result. "
                    "tools/failure_frequency counts them.",
                    tool, error.get<std::string>()));
  }
  std::vector<std::vector<Result>> all;
  for (const Json& turn : answer["results"]) {
    std::vector<Result>& results = all.emplace_back();
    for (const Json& one : turn) {
      results.push_back({has(one, "content") ? std::optional(field<std::string>(one, "content")) : std::nullopt,
                         field<bool>(one, "failed")});
    }
  }
  return all;
}

}  // namespace burnish
