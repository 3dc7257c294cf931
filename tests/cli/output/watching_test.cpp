#include <set>
#include <sstream>

#include "cli/support/online_job.h"
#include "compat/settings.h"
#include "report/resolved_options.h"
#include "report/sinks/event_file.h"

namespace burnish::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

struct Watching : OnlineJobs {
  /// Whether the last job's options.yaml trains the same, and warns no more.
  ::testing::AssertionResult reruns(const std::string& method, const Path& output) const {
    const Path again = output.string() + "-again";
    const Outcome outcome = run({method, output / "options.yaml", "--output_dir", again});
    if (outcome.status != 0 || !std::ranges::includes(warnings(last), warnings(outcome)))
      return ::testing::AssertionFailure() << outcome.err;
    return same_run(again, output);
  }

  static std::set<std::string> warnings(const Outcome& outcome) {
    std::set<std::string> all;
    std::istringstream lines(outcome.err);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("warning:") || line.find("no effect") != std::string::npos) all.insert(line);
    }
    return all;
  }

  Path base = model("llama2");
};

TEST(ResolvedOptions, EveryKindOfValueComesBackAsItWas) {
  struct Fields {
    Fields() {
      table.option("text", text, "");
      table.option("word", word, "");
      table.option("rate", rate, "");
      table.option("limit", limit, "");
      table.option("names", names, "");
      table.option("cleared", cleared, "");
      table.option("stops", stops, "").verbatim();
      table.option("weights", weights, "");
      table.option("untouched", untouched, "");
      table.option("hub_token", secret, "");
    }
    [[nodiscard]] auto values() const { return std::tie(text, word, rate, limit, names, cleared, stops, weights); }

    OptionTable table;
    std::string text, word, secret;
    double rate = 0;
    std::optional<int64_t> limit = 5;
    std::vector<std::string> names, stops, cleared = {"default"};
    std::vector<double> weights;
    bool untouched = true;
  } first, second;
  first.table.apply_all({{"text", {" a: \"b\" # \\\n\t\x7f\u0085\u2028 é🙂 "}},
                         {"word", {"null"}},
                         {"rate", {"1e-7"}},
                         {"limit", {"None"}},
                         {"names", {"q_proj,(k v)", "007"}},
                         {"cleared", {}},
                         {"stops", {"a b", "", "\"", "\n", "c\\", R"({"path": "d, \"e\""})", "None"}},
                         {"weights", {"0.1", "0.30000000000000004"}},
                         {"hub_token", {"hush"}}});
  const TempFolder folder;
  ResolvedOptions(first.table, 1).write(folder.path(), "sft");
  second.table.apply_all(read_settings_file(folder / "options.yaml"));
  EXPECT_EQ(second.values(), first.values());
  EXPECT_FALSE(second.table.given("untouched"));
  EXPECT_THAT(read_file(folder / "options.yaml"),
              AllOf(HasSubstr("\n# untouched: true\n"), HasSubstr("rate: 1.0e-07"), Not(HasSubstr("hush"))));
}

TEST_F(Watching, OptionsYamlRerunsEveryMethod) {
  for (const char* method : {"ppo", "grpo", "rloo"}) {
    EXPECT_TRUE(reruns(method, tune(method, base, method, {"--max_steps", "1", "--stop_strings", "a b", "c"})))
        << method;
  }
  for (const char* method : {"sft", "kto"})
    EXPECT_TRUE(reruns(method, train(method, base, method, {"--use_peft", "--resume_from_checkpoint"}))) << method;
  rows = folder / "pairs.jsonl";
  for (const char* method : {"reward", "dpo"})
    EXPECT_TRUE(reruns(method, train(method, base, method, {"--val_size", "2", "--eval_steps", "2"}))) << method;
}

TEST_F(Watching, OptionsYamlNeedsNoConfigOfAnotherToolAndKeepsListsOfSets) {
  const Path config =
      folder.write("ds.json", R"({"train_batch_size": 8, "gradient_clipping": 0.01, "dump_state": true})");
  const Path pairs = folder.write("my pairs.jsonl", random_pairs(10));
  const Json set = {{"path", pairs}, {"columns", {{"prompt", "prompt"}, {"completion", "chosen"}}}};
  const Path output =
      train("sft", base, "out",
            {"--deepspeed", config, "--dataset_name", "None", "--datasets", to_line(set), to_line({{"path", rows}})});
  remove(config);
  EXPECT_TRUE(reruns("sft", output));

  const Path launch = folder.write("launch.yaml", "distributed_type: FSDP\nnum_processes: 2\nuse_cpu: true\n");
  const Path sharded = train("sft", base, "sharded",
                             {"--config_file", launch, "--dataset_name", pairs, "--dataset_columns", "prompt=rejected",
                              "completion=chosen", "--report_to", "tensorboard"});
  remove(launch);
  EXPECT_TRUE(reruns("sft", sharded));
  EXPECT_EQ(read_folder(sharded / "runs").size(), 1);
  EXPECT_EQ(read_json_object(sharded / "run.json")["peak_memory"].size(), 2);
}

TEST_F(Watching, TheRecordHasTheArithmetic) {
  for (const std::string type : {"float32", "bfloat16"})
    EXPECT_EQ(read_json_object(train("sft", base, type, {"--matmul_dtype", type}) / "run.json")["matmul_dtype"], type);
}

TEST_F(Watching, AnOutputDescribesItselfWithoutSecrets) {
  const Path output = tune("grpo", base, "out",
                           {"--plot_loss", "--log_with", "tensorboard", "--hub_token", "hf_hush", "--preview_prompt",
                            "abc", "--run_name", "first try"});
  for (const auto& [name, content] : read_folder(output)) EXPECT_EQ(content.find("hf_hush"), std::string::npos) << name;
  const Json state = read_json_object(output / "trainer_state.json");
  EXPECT_EQ(state["global_step"], 3);
  EXPECT_EQ(state["log_history"], Json(Outcome{.out = read_file(output / "metrics.jsonl")}.lines()));
  EXPECT_THAT(read_file(output / "README.md"), HasSubstr("burnish grpo"));
  const std::string page = read_file(output / "report.html");
  EXPECT_THAT(page, AllOf(HasSubstr("<h1>first try"), HasSubstr("<td>finished"), HasSubstr("3 of 3"),
                          HasSubstr("After training"), HasSubstr("Step 3"), HasSubstr("%)</td>")));

  EXPECT_EQ(run_ok({"report", output, "--output", folder / "new/page.html", "--json"}).lines().at(0)["output"],
            (folder / "new/page.html").string());
  EXPECT_EQ(read_file(folder / "new/page.html"), page);
  EXPECT_TRUE(failed(run({"report"}), 2, {"no run"}));
  EXPECT_TRUE(failed(run({"report", output, base}), 2, {base, "metrics.jsonl"}));
  EXPECT_TRUE(failed(run({"report", output, "--output", output}), 2, {"is a folder"}));

  tune("grpo", base, "out", {"--max_steps", "1"});
  EXPECT_FALSE(exists(output / "report.html"));
}

TEST_F(Watching, TheUsersOwnFilesStay) {
  const Words names = {"README.md", "options.yaml", "report.html", "run.json"};
  for (const std::string& name : names) folder.write("out/" + name, "mine");
  const Path output = train("sft", base, "out");
  for (const std::string& name : names) EXPECT_EQ(read_file(output / name), "mine");
  EXPECT_THAT(last.err, HasSubstr("options.yaml is your own"));
}

TEST_F(Watching, AResumeShowsEachStepOnceInOneRun) {
  const Words job = {"--report_to", "tensorboard", "--save_steps", "1"};
  const Path output = train("sft", base, "out", job);
  const auto steps_shown = [&] {
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(output / "runs"), {}), 1);
    size_t steps = 0;
    for (const auto& [name, file] : read_folder(output / "runs")) steps += event_file::times_of_scalars(file).size();
    return steps;
  };
  train("sft", base, "out", job + Words{"--resume_from_checkpoint", output / "checkpoint-1", "--max_steps", "4"});
  EXPECT_EQ(steps_shown(), 4);
  // As an output that has no more than checkpoints and metrics.jsonl.
  for (const char* name : {"runs", "run.json", "options.yaml"}) remove_all(output / name);
  train("sft", base, "out", job + Words{"--resume_from_checkpoint", "--max_steps", "5"});
  EXPECT_EQ(steps_shown(), 5);
}

TEST_F(Watching, DashboardsThatAreLackingOrBrokenStopNothing) {
  const Path plain = train("sft", base, "plain", {"--report_to", "none"});
  EXPECT_THAT(last.err, Not(HasSubstr("report_to")));
  EXPECT_TRUE(same_run(train("sft", base, "out",
                             {"--report_to", "all,trackio,wandb", "--report_python", folder / "none", "--logging_dir",
                              folder / "board"}),
                       plain));
  EXPECT_THAT(last.err, AllOf(HasSubstr("report_to all, trackio has no effect"), HasSubstr("pip install wandb"),
                              HasSubstr("does not have tensorboard: logging_dir")));
}

}  // namespace
}  // namespace burnish::testing
