#include <cmath>
#include <sstream>

#include "report/mlflow_server.h"
#include "report/progress.h"
#include "report/sinks/async_sink.h"
#include "report/sinks/event_file.h"
#include "report/sinks/sink.h"
#include "support/files.h"

namespace burnish::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

struct Sinks : ::testing::Test {
  /// A run of so many steps, each logged at `time`. Returns what the user is told.
  std::string log(const SinkMaker& make, int64_t steps, RunEnd end = RunEnd::finished,
                  std::chrono::milliseconds timeout = 60s) const {
    std::ostringstream said;
    Console console({said}, {said});
    AsyncSink sink("sink", make, facts);
    for (int64_t step = 1; step <= steps; ++step) sink.push({step, time, metrics});
    sink.end(end);
    sink.await(std::chrono::steady_clock::now() + timeout, console);
    return said.str();
  }

  TempFolder folder;
  RunFacts facts{.folder = folder.path(), .id = "0123456789abcdef", .options = {{"max_steps", 3}}};
  double time = 100;
  Metrics metrics = {{"loss", 0.5}};
};

TEST(EventFile, ARecordIsWhatTensorBoardsOwnWriterMakes) {
  std::string hex;
  for (const char byte : event_file::scalars({300, 1.5, {{"loss", 0.25}, {"eval_loss", -2}}}))
    hex += {"0123456789abcdef"[byte >> 4 & 15], "0123456789abcdef"[byte & 15]};
  EXPECT_EQ(hex,
            "33000000000000000ca7205609000000000000f83f10ac022a250a110a0a747261696e2f6c6f7373150000803e0a100a096576616c"
            "2f6c6f737315000000c02c8f1a73");
}

TEST_F(Sinks, AResumeReplacesTensorBoardsFileAndKeepsTheTimesOfEarlierSteps) {
  facts.report.logging_dir = folder / "board";
  const Path others = folder.write("board/events.out.tfevents.1.other", "");
  EXPECT_THAT(log(tensorboard_sink, 3), HasSubstr(facts.report.logging_dir));
  facts.earlier_lines = 2;
  time = 200;
  log(tensorboard_sink, 4);
  ASSERT_TRUE(remove(others));
  const FolderContent files = read_folder(folder / "board");
  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(files.begin()->second, "");
  const std::string& file = files.rbegin()->second;
  EXPECT_THAT(file, AllOf(HasSubstr("train/loss"), HasSubstr("max_steps: 3")));
  EXPECT_THAT(event_file::times_of_scalars(file), ElementsAre(100, 100, 200, 200));
  EXPECT_EQ(event_file::times_of_scalars(file.substr(0, file.size() - 1)).size(), 3);
}

TEST_F(Sinks, AFolderThatCannotBeMadeIsAWarning) {
  facts.report.logging_dir = folder.write("file", "") / "board";
  EXPECT_THAT(log(tensorboard_sink, 2), AllOf(HasSubstr("warning: sink gets no more"), HasSubstr("lacks 2 lines")));
}

struct Mlflow : Sinks {
  Mlflow() { facts.environment["MLFLOW_TRACKING_URI"] = server.address() + "/"; }

  [[nodiscard]] std::vector<int64_t> steps_of(size_t run) const {
    std::vector<int64_t> steps;
    for (const Json data = server.runs().at(run)["data"]; const Json& point : data["metrics"])
      steps.push_back(point["step"]);
    return steps;
  }

  MlflowServer server;
};

Json pair(const char* key, const char* value) { return {{"key", key}, {"value", value}}; }

TEST_F(Mlflow, ARunHasItsNameOptionsMetricsAndStatus) {
  facts.report.run_name = "first";
  facts.environment.insert({{"MLFLOW_EXPERIMENT_NAME", "a b&c"}, {"MLFLOW_TAGS", R"({"team": "search"})"}});
  for (int i = 0; i < 150; ++i) facts.options["option" + std::to_string(i)] = i;
  metrics = {{"rewards/f(x)", INFINITY}, {"../up", NAN}};
  for (int i = 0; i < 1000; ++i) metrics.add(std::to_string(i), i);
  EXPECT_THAT(log(mlflow_sink, 1), AllOf(HasSubstr("/runs/0"), Not(HasSubstr("warning"))));

  Json run = server.runs().at(0);
  EXPECT_EQ(run["info"]["experiment_id"], "a b&c");
  EXPECT_EQ(run["info"]["run_name"], "first");
  EXPECT_EQ(run["info"]["status"], "FINISHED");
  EXPECT_THAT(run["data"]["tags"], Contains(pair("team", "search")));
  EXPECT_EQ(run["data"]["params"].size(), 151);
  ASSERT_EQ(run["data"]["metrics"].size(), 1002);
  EXPECT_EQ(run["data"]["metrics"][0].dump(),
            R"({"key":"rewards/f_x_","value":"Infinity","timestamp":100000,"step":1})");
  EXPECT_EQ(run["data"]["metrics"][1].dump(), R"({"key":"___up","value":"NaN","timestamp":100000,"step":1})");
}

TEST_F(Mlflow, AResumeGoesOnInItsRunAndRepeatsNoStep) {
  log(mlflow_sink, 3, RunEnd::stopped);
  EXPECT_EQ(server.runs().at(0)["info"]["status"], "KILLED");
  facts.resumes = true;
  facts.options["max_steps"] = 5;
  log(mlflow_sink, 5, RunEnd::failed);
  EXPECT_THAT(steps_of(0), ElementsAre(1, 2, 3, 4, 5));
  Json run = server.runs().at(0);
  EXPECT_EQ(run["info"]["status"], "FAILED");
  EXPECT_THAT(run["data"]["params"], ElementsAre(pair("max_steps", "3")));
  EXPECT_THAT(run["data"]["tags"], Contains(pair("changed.max_steps", "5")));

  facts.id = "another";
  log(mlflow_sink, 2);
  EXPECT_THAT(steps_of(1), ElementsAre(1, 2));
  facts.environment["MLFLOW_RUN_ID"] = "0";
  log(mlflow_sink, 6);
  EXPECT_THAT(steps_of(0), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(Mlflow, CredentialsGoOnlyIntoTheirHeader) {
  facts.environment["MLFLOW_TRACKING_TOKEN"] = "hush";
  log(mlflow_sink, 1);
  EXPECT_EQ(server.last_authorization(), "Bearer hush");
  facts.environment["MLFLOW_TRACKING_URI"] = "http://me:hush@" + server.address().substr(7);
  facts.environment.insert({{"MLFLOW_TRACKING_USERNAME", "me"}, {"MLFLOW_TRACKING_PASSWORD", "hush"}});
  EXPECT_THAT(log(mlflow_sink, 1), AllOf(HasSubstr(server.address()), Not(HasSubstr("hush"))));
  EXPECT_EQ(server.last_authorization(), "Basic bWU6aHVzaA==");
  server.fault = 401;
  server.faults = 1;
  EXPECT_THAT(log(mlflow_sink, 1), AllOf(HasSubstr("MLFLOW_TRACKING_TOKEN"), Not(HasSubstr("hush"))));
}

TEST_F(Mlflow, AnOutageCostsOneWarningAndNoLine) {
  server.faults = 3;
  std::ostringstream said;
  Console console({said}, {said});
  AsyncSink sink("mlflow", mlflow_sink, facts);
  for (int64_t step = 1; step <= 2; ++step) sink.push({step, time, metrics});
  while (server.faults > 0) std::this_thread::sleep_for(10ms);
  sink.end(RunEnd::finished);
  sink.await(std::chrono::steady_clock::now() + 60s, console);
  EXPECT_THAT(steps_of(0), ElementsAre(1, 2));
  EXPECT_THAT(said.str(), HasSubstr("warning: mlflow lags behind"));
  EXPECT_EQ(said.str().find("warning"), said.str().rfind("warning"));
}

TEST_F(Mlflow, AServerThatHangsOrStaysDownIsGivenUp) {
  const Stopwatch stopwatch;
  server.faults = 1000;
  EXPECT_THAT(log(mlflow_sink, 3), AllOf(HasSubstr("status 503"), HasSubstr("lacks 3 lines")));
  server.hangs = true;
  EXPECT_THAT(log(mlflow_sink, 3, RunEnd::finished, 100ms), HasSubstr("--report_timeout"));
  EXPECT_LT(stopwatch.seconds(), 10);
  facts.environment["MLFLOW_TRACKING_URI"] = "sqlite:///mlflow.db";
  EXPECT_THAT(log(mlflow_sink, 3), HasSubstr("mlflow server"));
}

}  // namespace
}  // namespace burnish::testing
