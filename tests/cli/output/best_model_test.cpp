#include "cli/support/job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

/// The held-out text is nothing like the rows, so its loss soon rises.
struct BestModel : SftJobs {
  [[nodiscard]] std::vector<Json> evaluations(const std::string& name) const {
    return logged(folder / name, "eval_loss");
  }
  [[nodiscard]] int64_t best_step(const std::string& name) const {
    return std::ranges::min(evaluations(name), {},
                            [](const Json& line) { return line["eval_loss"].get<double>(); })["step"];
  }

  Words job = tiny("llama3") + Words{"--dataset_name",      folder.write("rows.txt", "abababab\n"),
                                     "--eval_dataset_name", folder.write("held.txt", "abab the quick fox\n"),
                                     "--learning_rate",     "0.01",
                                     "--lr_scheduler_type", "constant",
                                     "--max_steps",         "30",
                                     "--eval_steps",        "2",
                                     "--save_steps",        "5",
                                     "--logging_steps",     "1"};
};

TEST_F(BestModel, IsTheResultAndIsNeverPruned) {
  train("out", job + Words{"--load_best_model_at_end", "--save_total_limit", "1", "--json"});
  const int64_t best = best_step("out");
  ASSERT_LT(best, 20);
  EXPECT_EQ(last.lines().at(0)["best_step"], best);
  EXPECT_TRUE(same_weights(folder / "out", train("short", job + Words{"--max_steps", std::to_string(best)}), 0));
  EXPECT_TRUE(exists(folder / "out" / ("checkpoint-" + std::to_string(best))) && exists(folder / "out/checkpoint-30"));
  EXPECT_FALSE(exists(folder / "out/checkpoint-25") || exists(folder / "out/optimizer.safetensors"));
}

TEST_F(BestModel, SaveStrategyBestSavesOnlyWhatBeatsAllBefore) {
  train("out", job + Words{"--save_strategy", "best"});
  double least = INFINITY;
  for (const Json& line : evaluations("out")) {
    EXPECT_EQ(exists(folder / "out" / ("checkpoint-" + line["step"].dump())), line["eval_loss"] < least) << line;
    least = std::min<double>(least, line["eval_loss"]);
  }
  ASSERT_LT(best_step("out"), 20);
  EXPECT_TRUE(same_weights(folder / "out", train("plain", job), 0));
  EXPECT_TRUE(failed(attempt(tiny("llama3") + Words{"--save_strategy", "best"}), 2, {"save_strategy best compares"}));
}

TEST_F(BestModel, NamedSetsAreEvaluatedApartAndOneMayDecide) {
  const Words sets = {folder / "rows.txt", folder.write("more.txt", "abab the quick fox\nthe end\n")};
  const Words named = job + Words{"--eval_dataset_name", "", "--eval_datasets"} + sets +
                      Words{"--eval_names", "seen", "new", "--packing", "--max_length", "40"};
  train("out", named + Words{"--load_best_model_at_end", "--metric_for_best_model", "seen_loss", "--json"});
  EXPECT_EQ(last.lines().at(0)["best_step"], 30);
  const Json line = logged(folder / "out", "eval_new_loss").back();
  for (const auto& [name, file] : {std::pair("eval_seen_loss", sets[0]), std::pair("eval_new_loss", sets[1])}) {
    const Outcome alone =
        run_ok({"eval", "sft", "--model_name_or_path", folder / "out", "--dataset_name", file, "--json"});
    EXPECT_NEAR(line[name], alone.lines().at(0)["eval_loss"], 1e-5);
  }
  EXPECT_TRUE(failed(attempt(named + Words{"--eval_names", "a", "a"}), 2, {"a name of its own"}));
}

TEST_F(BestModel, OutlivesAResumeOnOtherRanksInAnotherFolder) {
  const Words best = job + Words{"--load_best_model_at_end"};
  train("whole", best);
  train("resumed", best + Words{"--resume_from_checkpoint", folder / "whole/checkpoint-25", "--num_processes", "2"});
  EXPECT_TRUE(same_weights(folder / "resumed", folder / "whole", 0));
}

TEST_F(BestModel, PatienceEndsTheJobAndAResumeOfIt) {
  train("all", job);
  const Words patient = job + Words{"--early_stopping_patience", "3", "--resume_from_checkpoint", "true"};
  for (int run = 0; run < 2; ++run) {
    train("out", patient);
    EXPECT_THAT(last.err, HasSubstr("eval_loss has not improved in 3 evaluations"));
    EXPECT_EQ(logged(folder / "out").back()["step"], best_step("all") + 6);
  }
  train("greedy", patient + Words{"--early_stopping_threshold", "100"});
  EXPECT_EQ(evaluations("greedy").size(), 4);
  train("rising", patient + Words{"--greater_is_better", "true", "--early_stopping_patience", "10"});
  EXPECT_EQ(evaluations("rising").size(), 15);
}

TEST_F(BestModel, NeedsAMetricThatIsEvaluated) {
  EXPECT_TRUE(failed(attempt(tiny("llama3") + Words{"--load_best_model_at_end"}), 2, {"eval_strategy is no"}));
  EXPECT_TRUE(failed(attempt(job + Words{"--load_best_model_at_end", "--metric_for_best_model", "bleu"}), 1,
                     {"no metric \"eval_bleu\"", "eval_loss", "checkpoint-2 is saved"}));
}

}  // namespace
}  // namespace burnish::testing
