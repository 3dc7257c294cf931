// Mixtures of experts, beyond what the golden values cover: layouts of files and of steps, and quantisation.

#include <fmt/format.h>

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

constexpr int64_t experts = 5;

std::string expert(int layer, int64_t index, const char* matrix) {
  return fmt::format("model.layers.{}.block_sparse_moe.experts.{}.{}", layer, index, matrix);
}

/// The golden Mixtral's tensors as transformers 5 has them.
Weights fused(Weights weights) {
  for (const int layer : {0, 1}) {
    const auto stack = [&](const char* matrix) {
      std::vector<Tensor> parts(experts);
      for (int64_t i = 0; i < experts; ++i) parts[i] = weights.extract(expert(layer, i, matrix) + ".weight").mapped();
      return at::stack(parts);
    };
    const std::string prefix = fmt::format("model.layers.{}.", layer);
    weights[prefix + "mlp.experts.gate_up_proj"] = at::cat({stack("w1"), stack("w3")}, 1);
    weights[prefix + "mlp.experts.down_proj"] = stack("w2");
    weights[prefix + "mlp.gate.weight"] = weights.extract(prefix + "block_sparse_moe.gate.weight").mapped();
  }
  return weights;
}

struct Mixtures : ::testing::Test {
  Outcome attempt(const Words& options) {
    output = folder / std::to_string(++runs);
    return run(Words{"sft", golden_path("models/mixtral/job.yaml"), "--output_dir", output} + options);
  }

  Path train(const Words& options) {
    const Outcome outcome = attempt(options);
    if (outcome.status != 0) throw std::runtime_error(outcome.err);
    return output;
  }

  double first(const std::string& key, const Words& options) { return logged(train(options)).at(0).at(key); }

  Words with_tensors(const Weights& weights) {
    const Path model = changed_model("mixtral", Json::object(), folder / std::to_string(++runs));
    write_weights(model, "model", weights);
    return tiny_at(model);
  }

  Path merge(const Path& adapter, const Words& options = {}) {
    const Path merged = folder / std::to_string(++runs);
    run_ok(Words{"merge", "--dtype", "float32", "--model_name_or_path", base, "--adapter_name_or_path", adapter,
                 "--output_dir", merged, "--tokenizer_name_or_path", golden_path("models/tokenizer")} +
           options);
    return merged;
  }

  const Path base = golden_path("models/mixtral/model");
  const Weights original = read_weights(base, "model");
  TempFolder folder;
  Path output;
  int runs = 0;
};

TEST_F(Mixtures, AFusedCheckpointGivesTheSameBits) {
  const Words model = with_tensors(fused(original));
  EXPECT_TRUE(same_run(train(model), train(tiny("mixtral"))));
  const Words qlora = {"--adapter_name_or_path", golden_path("models/mixtral/adapter"), "--load_in_4bit"};
  EXPECT_TRUE(same_run(train(model + qlora), train(tiny("mixtral") + qlora)));
}

TEST_F(Mixtures, AMisshapenOrRepeatedExpertIsAnError) {
  Weights weights = fused(original);
  weights[expert(1, 4, "w2.weight")] = original.at(expert(1, 4, "w2.weight"));
  EXPECT_TRUE(failed(attempt(with_tensors(weights)), 2, {"experts.4.w2.weight\" matches nothing"}));
  weights = fused(original);
  weights["model.layers.0.mlp.experts.down_proj"].transpose_(1, 2);
  EXPECT_TRUE(failed(attempt(with_tensors(weights)), 2, {"experts.down_proj", "[5, 13, 24]", "[5, 24, 13]"}));
}

TEST_F(Mixtures, DropoutJitterAndBalanceDoNotDependOnHowAStepIsCut) {
  const Words noisy = tiny_at(changed_model("mixtral", {{"router_jitter_noise", 0.2}}, folder / "noisy"));
  const Words lora = {"--use_peft", "--lora_target_modules", "all-linear", "--lora_dropout", "0.3", "--lora_r",
                      "3",          "--lora_alpha",          "3"};
  for (const Words& job : {noisy, noisy + lora}) {
    const Path baseline = train(job);
    EXPECT_TRUE(same_run(train(job + Words{"--micro_batch_tokens", "1"}), baseline, 2e-5));
    EXPECT_TRUE(same_run(train(job + Words{"--gradient_checkpointing"}), baseline));
  }
  EXPECT_EQ(read_json_object(output / "adapter_config.json")["lora_dropout"], 0);
  EXPECT_FALSE(same_run(train(noisy), train(tiny("mixtral")), 1e-3));
  EXPECT_TRUE(same_run(train(noisy + Words{"--disable_dropout"}), train(tiny("mixtral"))));
}

TEST_F(Mixtures, TheJobsBalanceWeightBeatsTheModels) {
  const Json usual = logged(train(tiny("mixtral"))).at(0);
  const double likelihood = usual["loss"].get<double>() - 0.3 * usual["aux_loss"].get<double>();
  EXPECT_NEAR(first("loss", tiny("mixtral") + Words{"--router_aux_loss_coef", "2"}),
              likelihood + 2 * usual["aux_loss"].get<double>(), 1e-5);
  EXPECT_NEAR(first("loss", tiny("mixtral") + Words{"--router_aux_loss_coef", "0"}), likelihood, 1e-5);
  EXPECT_FALSE(logged(output).at(0).contains("aux_loss"));
  EXPECT_THAT(attempt(tiny("llama2") + Words{"--router_aux_loss_coef", "1"}).err, HasSubstr("has no experts"));
}

TEST_F(Mixtures, AnAdapterWithAModuleForEachExpertLoadsTrainsAndMerges) {
  const Path adapter = folder / "adapter";
  make_folder(adapter);
  write_json(adapter / "adapter_config.json",
             {{"peft_type", "LORA"}, {"r", 2}, {"lora_alpha", 3}, {"target_modules", {"w3", "gate"}}});
  at::manual_seed(0);
  Weights factors;
  Weights sums = original;
  for (auto& [name, value] : sums) {
    if (!name.ends_with(".w3.weight") && !name.ends_with(".gate.weight")) continue;
    const std::string module = "base_model.model." + name.substr(0, name.rfind('.'));
    const Tensor down = factors[module + ".lora_A.weight"] = at::randn({2, value.size(1)}) / 4;
    const Tensor up = factors[module + ".lora_B.weight"] = at::randn({value.size(0), 2}) / 4;
    value = value + 1.5 * up.mm(down);
  }
  write_weights(adapter, "adapter_model", factors);

  const double expected = first("loss", with_tensors(sums));
  EXPECT_NEAR(first("loss", tiny_at(merge(adapter))), expected, 1e-5);
  EXPECT_NEAR(first("loss", tiny("mixtral") + Words{"--adapter_name_or_path", adapter}), expected, 1e-5);
  const Weights trained = read_weights(output, "adapter_model");
  for (const auto& [name, value] : factors) EXPECT_FALSE(trained.at(name).equal(value)) << name;
}

TEST_F(Mixtures, ExpertsAreQuantisedAndRoutersAreNot) {
  for (const Words& bits : {Words{"--load_in_4bit"}, Words{"--load_in_8bit"}}) {
    const Path adapter = train(tiny("mixtral") + bits + Words{"--use_peft", "--lora_dropout", "0"});
    const Path merged = merge(adapter, bits);
    for (const auto& [name, value] : read_weights(merged, "model")) {
      if (name.find("block_sparse_moe") == std::string::npos) continue;
      EXPECT_EQ(value.equal(original.at(name).to(at::kFloat)), name.ends_with(".gate.weight")) << name;
    }
    EXPECT_NEAR(first("loss", tiny("mixtral") + bits + Words{"--adapter_name_or_path", adapter}),
                first("loss", tiny_at(merged)), 1e-5);
  }
}

TEST_F(Mixtures, GatesAndUpsAreFrozenTogether) {
  const Words job = tiny("mixtral") + Words{"--freeze_trainable_layers", "1", "--freeze_trainable_modules"};
  for (const auto& [name, value] : read_weights(train(job + Words{"w2"}), "model")) {
    const bool is_chosen = name.starts_with("model.layers.1.") && name.ends_with(".w2.weight");
    EXPECT_NE(value.equal(original.at(name).to(at::kFloat)), is_chosen) << name;
  }
  EXPECT_TRUE(failed(attempt(job + Words{"w1"}), 2, {"experts.0.w3", "one weight"}));
}

TEST_F(Mixtures, TargetParametersNeedAnAdapter) {
  const Words job = tiny("mixtral") + Words{"--lora_target_parameters", "mlp.experts.down_proj"};
  EXPECT_TRUE(failed(attempt(job), 2, {"lora_target_parameters", "use_peft"}));
  EXPECT_EQ(read_weights(train(job + Words{"--use_peft"}), "adapter_model").size(), 4);
  EXPECT_EQ(attempt(job + Words{"--lora_target_parameters", "false"}).status, 0);
}

}  // namespace
}  // namespace burnish::testing
