// Context and expert parallelism, where the layout matrix's short rows and few experts cannot show it.

#include <ATen/CPUGeneratorImpl.h>
#include <fmt/format.h>

#include "cli/support/online_job.h"
#include "core/random.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Words option(const std::string& name, double number) { return {"--" + name, std::to_string(std::llround(number))}; }

Words on_mesh(int ranks, int context, int experts) {
  return option("num_processes", ranks) + option("context_parallel_size", context) +
         option("expert_parallel_size", experts);
}

double fullest(const Json& ranks) {
  double most = 0;
  for (const Json& rank : ranks) most = std::max(most, rank["device_bytes"].get<double>());
  return most;
}

struct Meshes : PreferenceJobs {
  /// Rows of these lengths, whose first `shared` tokens are the same and whose first third has no target.
  Words rows_of(const std::vector<int64_t>& lengths, int64_t shared = 0) {
    std::string text;
    for (uint64_t row = 1; const int64_t length : lengths) {
      Json ids, labels;
      for (int64_t i = 0; i < length; ++i) {
        ids.push_back(3 + RandomKey(i < shared ? 0 : row).bits(i) % 46);
        labels.push_back(3 * i < length ? Json(-100) : ids.back());
      }
      text += Json({{"input_ids", ids}, {"labels", labels}}).dump() + "\n";
      ++row;
    }
    return {"--dataset_name", folder.write(fmt::format("rows{}.jsonl", ++models), text), "--max_length", "100000"};
  }

  /// Of width 64, with a router that spreads its tokens evenly. Without experts, it is a Llama.
  Path random_model(int64_t layers, int64_t hidden, int64_t experts = 0) {
    constexpr int64_t width = 64;
    Json config = {{"hidden_size", width},        {"head_dim", 16},
                   {"intermediate_size", hidden}, {"num_hidden_layers", layers},
                   {"tie_word_embeddings", true}, {"max_position_embeddings", 100'000}};
    if (experts > 0) config["num_local_experts"] = experts;
    Path path = model(experts > 0 ? "mixtral" : "llama3", config);
    const at::Generator draws = at::detail::createCPUGenerator(0);
    // The other weights do not depend on the width of the feed-forward.
    const at::Generator wide_draws = at::detail::createCPUGenerator(1);
    Weights weights = {{"model.norm.weight", at::ones({width})},
                       {"model.embed_tokens.weight", at::randn({53, width}, draws)}};
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto add = [&](const std::string& name, const Tensor& x) {
        weights[fmt::format("model.layers.{}.{}.weight", layer, name)] = x;
      };
      const auto draw = [&](const std::string& name, int64_t outputs, int64_t inputs) {
        const bool is_wide = name.starts_with("mlp") || name.starts_with("block_sparse_moe.experts");
        add(name, at::randn({outputs, inputs}, is_wide ? wide_draws : draws) * 0.05);
      };
      for (const char* name : {"input_layernorm", "post_attention_layernorm"}) add(name, at::ones({width}));
      for (const char name : {'q', 'k', 'v', 'o'})
        draw(fmt::format("self_attn.{}_proj", name), name == 'k' || name == 'v' ? width / 2 : width, width);
      if (experts > 0) draw("block_sparse_moe.gate", experts, width);
      for (int64_t i = 0; i < std::max<int64_t>(experts, 1); ++i) {
        const std::string expert = fmt::format("block_sparse_moe.experts.{}.", i);
        draw(experts > 0 ? expert + "w1" : "mlp.gate_proj", hidden, width);
        draw(experts > 0 ? expert + "w3" : "mlp.up_proj", hidden, width);
        draw(experts > 0 ? expert + "w2" : "mlp.down_proj", width, hidden);
      }
    }
    std::filesystem::remove(path / "model.safetensors");
    write_weights(path, "model", weights);
    return path;
  }

  [[nodiscard]] Json plan(const Path& base, const Words& options) const {
    return run_ok(job("plan sft", base) + options + Words{"--json"}).lines().at(0);
  }

  /// The summary of a run.
  Json summary(const Path& base, const Words& options) {
    train("sft", base, "out", options + Words{"--json", "--overwrite_output_dir", "--save_strategy", "no"});
    EXPECT_THAT(last.err, Not(HasSubstr("ran out of memory")));
    return last.lines().at(0);
  }

  const Words exact = {"--dtype", "float32", "--max_steps", "2", "--save_strategy", "no", "--overwrite_output_dir"};
  const Words on_sim = {"--device",
                        "sim",
                        "--offload_params",
                        "false",
                        "--offload_optimizer",
                        "false",
                        "--activation_offloading",
                        "false",
                        "--max_steps",
                        "1"};
};

struct LongRows : Meshes, ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Meshes, LongRows,
                         ::testing::Values("llama3", "gemma2", "gpt_oss", "deepseek_v3", "qwen3_5_moe", "lfm2",
                                           "gemma4"));

TEST_P(LongRows, InManyBlocksGiveTheResultOfOneRank) {
  Json changes = {{"attention_dropout", 0.1}};
  // Gemma 4 keeps its short window, whose keys are gathered. These take the ring, as full attention does.
  if (std::string_view(GetParam()) == "gemma2" || std::string_view(GetParam()) == "gpt_oss")
    changes["sliding_window"] = 900;
  const Path base = model(GetParam(), changes);
  // One tree of 3,200 tokens, which gives each of three ranks eight blocks.
  const Words words = exact + rows_of({1900, 1000, 700, 303, 5}, 235) +
                      Words{"--batch_size", "5", "--learning_rate", "0.02", "--micro_batch_tokens", "4096"};
  const Path alone = train("sft", base, "alone", words);
  EXPECT_TRUE(same_run(train("sft", base, "shared", words + on_mesh(3, 3, 1)), alone, 1e-5));
  EXPECT_THAT(last.err, HasSubstr("each row on 3 ranks"));
  const Words tiles = {"--gradient_checkpointing", "--micro_batch_tokens", "300"};
  EXPECT_TRUE(same_run(train("sft", base, "tiled", words + on_mesh(2, 2, 1) + tiles), alone, 1e-5));
}

TEST_F(Meshes, LongPairsAndLongSourcesGiveTheResultOfOneRank) {
  const auto letters = [](uint64_t seed, size_t count) {
    std::string text(count, ' ');
    for (size_t i = 0; i < count; ++i) text[i] = static_cast<char>('a' + RandomKey(seed).bits(i) % 26);
    return text;
  };
  const auto compare = [&](const char* method, const Path& base, const Json& row) {
    const Words words = exact + Words{"--dataset_name",  folder.write("long.jsonl", row.dump()),
                                      "--max_length",    "2000",
                                      "--learning_rate", "0.001",
                                      "--batch_size",    "1"};
    const Path shared =
        train(method, base, "shared",
              words + on_mesh(3, 3, 1) + Words{"--gradient_checkpointing", "--micro_batch_tokens", "128"});
    const Path alone = train(method, base, "alone", words);
    EXPECT_TRUE(same_weights(shared, alone, 1e-5)) << method;
    // As in the layout matrix. DPO's rewards are small differences of long sums, and have no relative precision.
    for (const char* key : {"loss", "grad_norm"})
      EXPECT_NEAR(logged(shared).at(1)[key].get<double>() / logged(alone).at(1)[key].get<double>(), 1, 1e-5) << method;
  };
  for (const char* method : {"dpo", "reward"})
    compare(method, model("qwen3_5"),
            {{"prompt", letters(0, 1000)}, {"chosen", letters(1, 300)}, {"rejected", letters(2, 200)}});

  const Path bart = model("bart", {{"max_position_embeddings", 2000}});
  Weights weights = read_weights(bart, "model");
  for (auto& [name, weight] : weights) {
    if (name.ends_with("embed_positions.weight")) weight = weight.repeat({2002, 1}).slice(0, 0, 2002).clone();
  }
  std::filesystem::remove(bart / "model.safetensors");
  write_weights(bart, "model", weights);
  compare("sft", bart, {{"prompt", letters(3, 1300)}, {"completion", letters(4, 1100)}});
}

/// A ring adds up softmaxes that are each rounded, so in 16 bits its run is not that of one rank to the last places.
TEST_F(Meshes, InSixteenBitsARingIsAsCloseToTheExactRunAsOneRankIs) {
  for (const Path& base :
       {random_model(2, 64), model("gemma2", {{"sliding_window", 900}, {"attention_dropout", 0.1}})}) {
    const Words words = exact + rows_of({1500, 200}) + Words{"--max_steps", "1", "--batch_size", "2", "--use_peft"};
    const Weights wanted = read_weights(train("sft", base, "exact", words), "adapter_model");
    const auto error_on = [&](const Words& mesh) {
      const Words narrow = {"--dtype", "bfloat16", "--kernels", "gpu", "--device", "sim"};
      double squares = 0;
      for (const auto& [name, weight] :
           read_weights(train("sft", base, "narrow", words + narrow + mesh), "adapter_model"))
        squares += (weight - wanted.at(name)).square().sum().item<double>();
      return std::sqrt(squares);
    };
    EXPECT_LT(error_on(on_mesh(3, 3, 1)), 1.25 * error_on({}));
  }
}

TEST_F(Meshes, RanksWithFewTokensOrNoneServeEachTileOfALongRow) {
  const Path base = model("qwen2_moe");
  const Words words =
      exact + rows_of({500, 3}) + Words{"--learning_rate", "0.02", "--use_peft", "--lora_target_modules", "all-linear"};
  const Words tiles = {"--gradient_checkpointing", "--micro_batch_tokens", "128", "--batch_size", "1"};
  EXPECT_TRUE(same_run(train("sft", base, "tiled", words + tiles + on_mesh(3, 1, 3)),
                       train("sft", base, "alone", words + option("batch_size", 3)), 1e-5));
}

TEST_F(Meshes, ARowMayHaveFewerTokensThanRanks) {
  for (const char* family : {"qwen3_next", "mixtral"}) {
    const Path base = model(family);
    const Words words = exact + rows_of({2, 3}) + Words{"--batch_size", "1"};
    EXPECT_TRUE(
        same_run(train("sft", base, "shared", words + on_mesh(4, 4, 2)), train("sft", base, "alone", words), 1e-5));
  }
}

TEST_F(Meshes, FourRanksTrainARowThreeAndAHalfTimesAsLong) {
  constexpr int64_t length = 2048;
  const Path base = random_model(4, 176);
  const Words words = on_sim + Words{"--batch_size", "1", "--use_peft"};
  // One rank just cannot, whatever it chooses.
  const Words budget = option(
      "device_memory", 0.95 * fullest(plan(base, words + rows_of({length}) + option("device_memory", 1))["ranks"]));
  ASSERT_EQ(plan(base, words + budget + rows_of({length}))["fits"], false);
  ASSERT_EQ(plan(base, words + budget + rows_of({length * 9 / 10}))["fits"], true);

  const Words four = words + budget + rows_of({length * 7 / 2}) + option("num_processes", 4);
  const Json planned = plan(base, four);
  EXPECT_EQ(planned["layout"]["context_parallel_size"], 4);
  EXPECT_NEAR(fullest(planned["ranks"]) / fullest(summary(base, four)["peak_memory"]), 1, 0.1);
}

TEST_F(Meshes, AWideFeedForwardTakesNoMemoryForEachTokenOfALongRow) {
  const Words words = on_sim + Words{"--batch_size", "1", "--gradient_checkpointing", "--micro_batch_tokens", "64"};
  std::vector<double> growth;
  for (const int64_t hidden : {256, 512}) {
    const Path base = random_model(1, hidden);
    // Each run has a process of its own, and so its own peak.
    const auto peak_at = [&](int64_t length) {
      return fullest(summary(base, words + rows_of({length}) + on_mesh(2, 1, 1))["peak_memory"]);
    };
    growth.push_back(peak_at(2048) - peak_at(1024));
  }
  EXPECT_LT(growth[1], 1.05 * growth[0]);
}

TEST_F(Meshes, WiderExpertsAddNothingToWhatIsSent) {
  const Words adapted = {"--use_peft", "--lora_target_modules", "all-linear", "--load_in_4bit"};
  for (const Words& tuning : {Words(), adapted}) {
    std::vector<double> sent;
    for (const int64_t hidden : {16, 64}) {
      const Path base = random_model(2, hidden, 64);
      const Words words =
          on_sim + tuning + rows_of(std::vector<int64_t>(4, 256)) + on_mesh(4, 1, 4) +
          Words{"--batch_size", "1", "--zero_stage", "3", "--optim", "adamw", "--learning_rate", "1e-4"};
      // The difference leaves out loading and saving.
      const double before = summary(base, words)["sent_bytes"];
      const Json longer = summary(base, words + option("max_steps", 2));
      sent.push_back(longer["sent_bytes"].get<double>() - before);
      EXPECT_NEAR(fullest(plan(base, words)["ranks"]) / fullest(longer["peak_memory"]), 1, 0.1);
    }
    // Only the routing differs.
    EXPECT_NEAR(sent[1] / sent[0], 1, 0.1);
  }
}

TEST_F(Meshes, RanksThatRunOutInsideABlockLetTheOthersFinish) {
  const Path base = model("qwen3_next");
  const Words words = exact + rows_of({90, 80, 70, 60, 50, 40, 30, 20}) + Words{"--learning_rate", "0.02"};
  const Path alone = train("sft", base, "alone", words + option("batch_size", 8));
  for (const Words& mesh : {on_mesh(2, 2, 1) + option("batch_size", 8), on_mesh(2, 1, 2) + option("batch_size", 4),
                            on_mesh(4, 2, 4) + option("batch_size", 4) + option("zero_stage", 3)}) {
    const Words layout = on_sim + words + mesh;
    const double most = fullest(summary(base, layout)["peak_memory"]);
    // Each runs out at other places, again and again.
    for (const double share : {0.8, 0.55}) {
      const Path output = train("sft", base, "short", layout + option("sim_memory", share * most));
      EXPECT_THAT(last.err, HasSubstr("ran out of memory, so the step runs again"));
      EXPECT_TRUE(same_run(output, alone, 2e-5)) << last.err;
    }
  }
}

TEST_F(Meshes, RanksThatRunOutInsideARingLetTheOthersFinish) {
  const Path base = random_model(2, 64);
  const Words words = exact + rows_of({1200}) + Words{"--batch_size", "1", "--learning_rate", "0.02"};
  const Path alone = train("sft", base, "alone", words);
  const Words layout = on_sim + words + on_mesh(3, 3, 1);
  const double most = fullest(summary(base, layout)["peak_memory"]);
  // Fine steps, since the ring's kernels take little beside its buffers.
  for (const double share : {0.99, 0.96, 0.93, 0.9, 0.87, 0.84}) {
    EXPECT_TRUE(same_run(train("sft", base, "short", layout + option("sim_memory", share * most)), alone, 1e-5));
    EXPECT_THAT(last.err, HasSubstr("ran out of memory, so the step runs again"));
  }
}

TEST_F(Meshes, ACheckpointResumesOnAnyOther) {
  const Words adapted = {"--use_peft", "--lora_target_parameters", "experts.gate_up_proj", "experts.down_proj"};
  const std::vector<std::pair<const char*, Words>> jobs = {{"mixtral", adapted + Words{"--optim", "adamw"}},
                                                           {"gpt_oss", {"--optim", "adafactor"}},
                                                           {"gpt_oss", adapted + Words{"--optim", "muon"}},
                                                           {"qwen3_moe", {"--optim", "adamw_8bit"}}};
  for (const auto& [family, tuning] : jobs) {
    const Path base = model(family);
    const Words words = tuning + rows_of({30, 9, 21, 14, 40, 8}) +
                        Words{"--dtype",        "float32", "--learning_rate",          "0.003",
                              "--adam_epsilon", "1e-3",    "--lr_scheduler_type",      "constant",
                              "--save_steps",   "1",       "--resume_from_checkpoint", "true"};
    const std::string name = base.filename();
    train("sft", base, name + "-moved", words + on_mesh(4, 1, 2) + option("batch_size", 1) + option("max_steps", 1));
    train("sft", base, name + "-moved", words + on_mesh(3, 3, 3) + option("zero_stage", 0) + option("max_steps", 2));
    const Path moved = train("sft", base, name + "-moved", words + option("max_steps", 3));
    EXPECT_TRUE(same_run(moved, train("sft", base, name + "-alone", words + option("max_steps", 3)), 2e-4)) << family;
  }
}

TEST_F(Meshes, OnlyANamedContextChangesTheGlobalBatch) {
  const Path base = random_model(2, 64);
  const Words words = rows_of(std::vector<int64_t>(8, 2048)) + on_sim +
                      Words{"--max_steps", "-1", "--batch_size", "1", "--num_processes", "4"};
  EXPECT_EQ(plan(base, words + option("context_parallel_size", 2))["steps"], 4);
  const double least =
      fullest(plan(base, words + option("context_parallel_size", 1) + option("device_memory", 1))["ranks"]);
  const Words tight = words + option("device_memory", 0.9 * least);
  EXPECT_GT(plan(base, tight)["layout"]["context_parallel_size"], 1);
  EXPECT_EQ(plan(base, tight)["steps"], 2);
  EXPECT_THAT(plan(base, tight + option("context_parallel_size", 1))["advice"],
              ::testing::Contains("--context_parallel_size auto (the same result)"));
  const Words two = words + option("context_parallel_size", 2) + option("device_memory", 0.4 * least);
  EXPECT_THAT(
      plan(base, two)["advice"].dump(),
      HasSubstr("--context_parallel_size 4 (the same result, with the batch size or the accumulation times 2)"));
}

TEST_F(Meshes, ASizeThatCannotBeIsRefused) {
  const auto attempt = [&](const char* family, const Words& options) {
    return run(job("plan sft", model(family)) + rows_of({9}) + options);
  };
  EXPECT_TRUE(
      failed(attempt("llama3", on_mesh(3, 2, 1)), 2, {"context_parallel_size is 2", "3 ranks", "one of 1, 3,"}));
  EXPECT_TRUE(failed(attempt("mixtral", on_mesh(4, 1, 4) + option("pipeline_stages", 2)), 2,
                     {"expert_parallel_size is 4", "2 ranks of a pipeline stage", "multiple of 8"}));
  EXPECT_TRUE(failed(attempt("llama3", on_mesh(2, 1, 2)), 2, {"has no experts"}));
  EXPECT_TRUE(failed(attempt("mixtral", on_mesh(6, 1, 6)), 2, {"5 experts in a layer"}));
  EXPECT_TRUE(failed(attempt("llama3", {"--interconnect", "400"}), 2, {"interconnect", "400Gb/s"}));
}

}  // namespace
}  // namespace burnish::testing
