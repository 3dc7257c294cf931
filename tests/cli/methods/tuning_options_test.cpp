// LoRA+, Muon, label smoothing, NEFTune and trainable tokens. `./dev parity tuning` compares them with the peers.

#include "cli/support/job.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

struct TuningOptionJobs : SftJobs {
  /// What one step does to each weight.
  Weights update_of(const std::string& name, const Words& job, const std::string& stem) {
    const Words one = job + Words{"--max_steps", "1", "--max_grad_norm", "0"};
    const Weights before = read_weights(train(name + "-before", one + Words{"--learning_rate", "0"}), stem);
    Weights after = read_weights(train(name, one), stem);
    for (auto& [weight, value] : after) value = value - before.at(weight);
    return after;
  }
  double first_loss(const std::string& name, const Words& job) {
    return logged(train(name, job + Words{"--max_steps", "1", "--logging_steps", "1"})).at(0)["loss"];
  }

  const Words sgd = {"--optim", "sgd", "--learning_rate", "0.5"};
};

TEST_F(TuningOptionJobs, LoraPlusSpeedsUpOnlyTheUpMatrices) {
  const Words faster = {"--loraplus_lr_ratio", "4", "--loraplus_lr_embedding", "0.25"};
  // One adapter holds norms, and the other adapts the embedding.
  for (const std::string family : {"llama3", "mistral"}) {
    const Words job = tiny_adapter(family) + sgd;
    const Weights plain = update_of(family, job, "adapter_model");
    for (const auto& [name, update] : update_of(family + "-plus", job + faster, "adapter_model")) {
      const bool is_up = name.ends_with("lora_B.weight") || update.dim() == 1;
      const double factor = name.find("lora_embedding") != std::string::npos ? 0.5 : is_up ? 4 : 1;
      EXPECT_LT(((update - plain.at(name) * factor).norm() / update.norm()).item<double>(), 1e-3) << name;
    }
  }
  EXPECT_TRUE(failed(attempt(tiny("llama3") + faster), 2, {"trains no adapter"}));
}

TEST_F(TuningOptionJobs, MuonStepsAlongOrthogonalMatricesAndLeavesTheRestToAdamW) {
  const Words job = tiny("mixtral") + Words{"--learning_rate", "0.01"};
  const Weights adam = update_of("adam", job, "model");
  for (const auto& [name, update] : update_of("muon", job + Words{"--optim", "muon"}, "model")) {
    if (update.dim() == 1 || name.find("layers") == std::string::npos) {
      EXPECT_TRUE(update.equal(adam.at(name))) << name;
    } else if (update.abs().max().item<double>() > 0) {
      const double size = 0.01 * 0.2 * std::sqrt(std::max(update.size(0), update.size(1)));
      const Tensor values = at::linalg_svdvals(update / size);
      EXPECT_NEAR(values.max().item<double>(), 0.95, 0.3) << name;
    }
  }
}

TEST_F(TuningOptionJobs, MuonResumesOnOtherRanks) {
  const Words job = tiny("gpt_oss") + Words{"--optim", "muon", "--max_steps", "3", "--save_steps", "1"};
  const Path whole = train("whole", job);
  const Words resume = job + Words{"--resume_from_checkpoint", whole / "checkpoint-1"};
  EXPECT_TRUE(same_weights(train("same", resume), whole, 0));
  EXPECT_TRUE(same_weights(train("other", resume + Words{"--num_processes", "2", "--zero_stage", "3"}), whole, 1e-4));
}

TEST_F(TuningOptionJobs, SmoothedLossFallsAlongItsGradientByItsNorm) {
  // A small step of SGD lowers a loss by the rate times the squared norm, if the gradient is that loss's.
  const Words job = tiny("gemma2") +
                    Words{"--label_smoothing_factor", "0.4",      "--optim",         "sgd", "--learning_rate", "2e-5",
                          "--lr_scheduler_type",      "constant", "--max_grad_norm", "0",   "--max_steps",     "2",
                          "--logging_steps",          "1"};
  const std::vector<Json> lines = logged(train("out", job));
  const double fall = lines[0]["loss"].get<double>() - lines[1]["loss"].get<double>();
  EXPECT_NEAR(fall / (2e-5 * std::pow(lines[0]["grad_norm"].get<double>(), 2)), 1, 0.02);
  EXPECT_NE(lines[0]["loss"], first_loss("plain", tiny("gemma2")));
  EXPECT_TRUE(failed(attempt(job + Words{"--loss_type", "dft"}), 2, {"label_smoothing_factor"}));
  EXPECT_TRUE(failed(run({"dpo", "--label_smoothing_factor", "0.1"}), 2, {"Only sft"}));
}

TEST_F(TuningOptionJobs, NeftuneIsOnlyInTrainingAndOutlastsDisableDropout) {
  const Words job = tiny("llama3") + Words{"--disable_dropout", "--val_size", "1", "--learning_rate", "0"};
  EXPECT_NE(first_loss("noisy", job + Words{"--neftune_noise_alpha", "5"}), first_loss("plain", job));
  EXPECT_EQ(logged(folder / "noisy", "eval_loss"), logged(folder / "plain", "eval_loss"));
  EXPECT_TRUE(failed(run(Words{"grpo", "--neftune_noise_alpha", "5"} + tiny("llama3")), 2, {"as it samples"}));
}

TEST_F(TuningOptionJobs, NamedTokensGetRowsInTheAdapter) {
  const Words job = tiny("llama2") + sgd + Words{"--use_peft", "--trainable_token_indices"};
  const Weights update = update_of("out", job + Words{"10", "6"}, "adapter_model");
  const Tensor rows = update.at("base_model.model.model.embed_tokens.token_adapter.trainable_tokens_delta");
  EXPECT_EQ(rows.size(0), 2);
  EXPECT_GT(rows.norm(2, {1}).min().item<double>(), 0);
  EXPECT_EQ(read_json_object(folder / "out/adapter_config.json")["trainable_token_indices"], Json({10, 6}));
  EXPECT_TRUE(failed(attempt(job + Words{"53"}), 2, {"has 53 tokens"}));
  EXPECT_TRUE(failed(attempt(job + Words{"7", "7"}), 2, {"twice"}));
}

}  // namespace
}  // namespace burnish::testing
