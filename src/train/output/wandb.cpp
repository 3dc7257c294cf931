#include "train/output/wandb.h"

#include <thread>
#include <utility>

#include <fmt/format.h>

#include "comm/channel.h"
#include "core/error.h"
#include "report/metrics_log.h"
#include "train/python_process.h"

namespace burnish {
namespace {

/// python/burnish/_wandb.py, so that the program needs no package.
constexpr const char* worker_source =
#include "wandb_script.inc"
    ;

class Wandb final : public Sink {
 public:
  Wandb(const RunFacts& facts, std::stop_token stop, std::pair<Channel, Descriptor> ends)
      : facts_(facts),
        stop_(std::move(stop)),
        channel_(std::move(ends.first)),
        worker_(python_process(facts.report.python, worker_source, ends.second)) {}

  std::string open() override {
    const std::string named = facts_.setting("WANDB_RUN_ID");
    const std::string project = facts_.setting("WANDB_PROJECT", facts_.report.project);
    return ask("open", {{"run_id", named.empty() ? facts_.id : named},
                        {"project", project.empty() ? "huggingface" : project},
                        {"name", facts_.report.run_name},
                        {"config", facts_.options},
                        {"resumes", facts_.resumes},
                        {"place_file", (facts_.folder / ".wandb-place").string()}});
  }

  void write(std::span<const LogLine> lines) override {
    Json all = Json::array();
    for (const LogLine& line : lines) {
      const Json values = to_json(line.metrics);
      Json& tagged = all.emplace_back();
      for (const auto& [name, value] : values.items()) tagged[tag_of(name)] = value;
      tagged["train/global_step"] = line.step;
    }
    ask("write", {{"lines", all}});
  }

  void close(RunEnd end) override {
    ask("close", {{"exit_code", end == RunEnd::finished ? 0 : end == RunEnd::failed ? 1 : 255}});
    // The client ends its own processes as Python exits.
    await_exit();
  }

 private:
  Json ask(const char* call, const Json& arguments) {
    channel_.send(to_line({{"call", call}, {"arguments", arguments}}));
    while (!stop_.stop_requested()) {
      if (const auto line = channel_.receive(100)) {
        const Json answer = parse_json(*line, "the worker's answer");
        if (has(answer, "error"))
          throw Error(field<std::string>(answer, "error"), field<std::string>(answer, "remedy"));
        return answer.at("result");
      }
      if (channel_.has_ended() || worker_.status()) fail_for_death();
    }
    throw Error("its client does not answer.");
  }

  std::optional<int> await_exit() {
    for (int tries = 0; tries < 500 && !worker_.status() && !stop_.stop_requested(); ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return worker_.status();
  }

  [[noreturn]] void fail_for_death() {
    if (const std::optional<int> status = await_exit(); !status || !could_not_start(*status))
      throw Error("the Python process of its client has ended.");
    throw Error(fmt::format("it needs Python, but {} cannot be run.", facts_.report.python),
                "Install Python, run `pip install wandb`, and name the interpreter with --report_python.");
  }

  const RunFacts& facts_;
  std::stop_token stop_;
  Channel channel_;
  Child worker_;
};

}  // namespace

std::unique_ptr<Sink> wandb_sink(const RunFacts& facts, const std::stop_token& stop) {
  return std::make_unique<Wandb>(facts, stop, Channel::open());
}

}  // namespace burnish
