// The configs of accelerate, DeepSpeed and FSDP.

#include "cli/command_table.h"
#include "cli/support/job.h"
#include "compat/launchers/options.h"
#include "compat/settings.h"
#include "ops/kernels/gpu/device.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::UnorderedElementsAre;

struct Configs : ::testing::Test {
  /// The options that the configs set, as "name=value". That they ask for GPUs goes to `wants_gpus` instead.
  std::vector<std::string> read(const Words& arguments) {
    PreparedCommand sft(commands()[0]);
    sft.table.apply_all(read_settings(arguments, sft.table));
    summary = compat::apply_launcher_options(sft.table, 1, /*computes=*/false);
    std::vector<std::string> result;
    for (const Option& option : sft.table.options()) {
      if (!option.place.empty()) result.push_back(option.name + "=" + option.value);
    }
    wants_gpus = std::erase(result, "device=cuda") > 0;
    return result;
  }

  [[nodiscard]] Words accelerate(const std::string& content) const {
    return {"--config_file", folder.write("launch.yaml", content)};
  }
  [[nodiscard]] Words fsdp(const std::string& keys) const {
    return accelerate("distributed_type: FSDP\nfsdp_config: {" + keys + "}\n");
  }
  [[nodiscard]] Words deepspeed(const std::string& content) const {
    return {"--deepspeed", folder.write("ds.json", content)};
  }
  auto reading(const Words& arguments) {
    return [=, this] { read(arguments); };
  }

  TempFolder folder;
  compat::ConfigSummary summary;
  bool wants_gpus = false;
};

constexpr const char* two_gpus = R"(distributed_type: MULTI_GPU
num_processes: 2
mixed_precision: bf16
gpu_ids: 0,1
compute_environment: LOCAL_MACHINE
deepspeed_config: {}
main_process_ip: null
tpu_env: []
dynamo_config:
  dynamo_backend: INDUCTOR
  dynamo_mode: default
use_cpu: false
)";

TEST_F(Configs, RanksThatTakeTheSameRowsBecomeAContext) {
  const std::string start = "distributed_type: MULTI_GPU\nnum_processes: 8\nparallelism_config:\n";
  EXPECT_THAT(read(accelerate(start + "  parallelism_config_tp_size: 2\n  parallelism_config_cp_size: 2\n")),
              UnorderedElementsAre("num_processes=8", "context_parallel_size=4"));
  EXPECT_THAT(summary.note, HasSubstr("In place of parallelism_config_tp_size, each row is divided among 4 ranks"));
  EXPECT_THAT(read(accelerate(start + "  parallelism_config_cp_size: 1\n")), ElementsAre("num_processes=8"));
  EXPECT_THAT(read({"--parallelism_config", R"({"sp_size": 2, "sp_backend": "deepspeed"})"}),
              ElementsAre("context_parallel_size=2"));
  EXPECT_THAT(read(deepspeed(R"({"tensor_parallel": {"autotp_size": 4}, "train_batch_size": 6})") +
                   Words{"--num_processes", "8"}),
              UnorderedElementsAre("context_parallel_size=4", "per_device_train_batch_size=3"));
  const Words tensors = deepspeed(R"({"tensor_parallel": {"autotp_size": 2}, "train_batch_size": 8})");
  EXPECT_THAT(read(tensors + accelerate(start + "  sp_size: 2\n")), IsSupersetOf({"context_parallel_size=4"}));
  EXPECT_THAT(read(tensors + Words{"--context_parallel_size", "auto"}), ElementsAre("per_device_train_batch_size=8"));
  EXPECT_THAT(summary.note, HasSubstr("own context_parallel_size overrides tensor_parallel.autotp_size"));
}

TEST_F(Configs, EveryKeyIsHonouredOrListedAndTheJobBeatsThem) {
  EXPECT_THAT(read(accelerate(two_gpus)), UnorderedElementsAre("num_processes=2", "gpu_ids=0 1", "bf16=true"));
  EXPECT_TRUE(wants_gpus);
  EXPECT_THAT(summary.without_effect, ElementsAre("dynamo_config"));
  EXPECT_THAT(summary.note, HasSubstr("launch.yaml became --num_processes 2 --gpu_ids 0,1 --bf16 true."));
  EXPECT_THAT(read(accelerate(two_gpus) + Words{"--num_processes=5", "--fp16"}), ElementsAre("gpu_ids=0 1"));

  EXPECT_THAT(read(accelerate("distributed_type: 'NO'\nnum_processes: 8\nfp16: true\n")), ElementsAre("fp16=true"));
  EXPECT_THAT(summary.without_effect, ElementsAre("num_processes"));
  EXPECT_FALSE(wants_gpus);
  EXPECT_THAT(
      read(accelerate("distributed_type: MULTI_CPU\nnum_processes: -1\nmixed_precision: no\nnum_machines: 2\n")),
      UnorderedElementsAre("device=cpu", "num_machines=2"));
}

TEST_F(Configs, GpusThatAreNotThereAreRefusedUnlessADeviceIsNamed) {
  if (gpu::count() > 0) GTEST_SKIP();
  const Words job = Words{"sft", "--output_dir", folder / "out", "--max_steps=1", "--overwrite_output_dir"} +
                    tiny("llama3") + accelerate(two_gpus);
  EXPECT_TRUE(failed(run(job), 2, {"launch.yaml:1", "asks for GPUs", "--device cpu"}));
  EXPECT_TRUE(
      failed(run(job + Words{"--device=cpu"}), 0, {"became --num_processes 2", "no effect in Burnish: dynamo"}));
  run_ok(job + Words{"--use_cpu", "--num_processes=1"});
}

TEST_F(Configs, FsdpReadsInEverySpelling) {
  const std::vector<std::pair<std::string, std::string>> stages = {
      {"", "3"},
      {"fsdp_sharding_strategy: 1", "3"},
      {"fsdp_sharding_strategy: 2", "2"},
      {"fsdp_sharding_strategy: NO_SHARD", "0"},
      {"fsdp_version: 1, fsdp_reshard_after_forward: HYBRID_SHARD_ZERO2", "2"},
      {"fsdp_version: 2, fsdp_reshard_after_forward: true", "3"},
      {"fsdp_version: 2, fsdp_reshard_after_forward: false, fsdp_sharding_strategy: 1", "2"},
      {"fsdp_activation_checkpointing: false, fsdp_use_orig_params: true", "3"}};
  for (const auto& [keys, stage] : stages) EXPECT_THAT(read(fsdp(keys)), ElementsAre("zero_stage=" + stage)) << keys;
  EXPECT_THAT(summary.without_effect, ElementsAre("fsdp_use_orig_params"));

  const auto offloaded = UnorderedElementsAre("zero_stage=2", "offload_params=true", "offload_optimizer=true",
                                              "gradient_checkpointing=true");
  EXPECT_THAT(read(fsdp("fsdp_sharding_strategy: 2, fsdp_offload_params: true, fsdp_activation_checkpointing: true")),
              offloaded);
  const Path job = folder.write("job.yaml", "fsdp: shard_grad_op offload auto_wrap\n");
  std::vector<std::string> options =
      read({job, "--fsdp_config", R"({"activation_checkpointing": true, "min_num_params": 0})"});
  std::erase(options, "fsdp=shard_grad_op offload auto_wrap");
  EXPECT_THAT(options, offloaded);
}

constexpr const char* zero_3 = R"({
	"bf16": {"enabled": "auto"},
	"fp16": {"enabled": false, "loss_scale": 0},
	"optimizer": {"type": "AdamW", "params": {"lr": 3e-4, "betas": [0.8, 0.95], "eps": "auto"}},
	"scheduler": {"type": "WarmupLR", "params": {"warmup_min_lr": 0, "warmup_max_lr": "auto", "warmup_num_steps": 7}},
	"zero_optimization": {
		"stage":3,
		"offload_optimizer": {"device": "cpu", "pin_memory": true},
		"offload_param": {"device": "none"},
		"stage3_max_live_parameters": 1e9
	},
	"gradient_clipping": 0.5,
	"train_batch_size": "auto"
})";

TEST_F(Configs, DeepSpeedReadsFromItsOwnFileAndFromAccelerates) {
  const auto expected =
      UnorderedElementsAre("fp16=false", "optim=adamw_torch_fused", "learning_rate=0.0003", "adam_beta1=0.8",
                           "adam_beta2=0.95", "lr_scheduler_type=constant_with_warmup", "warmup_steps=7",
                           "zero_stage=3", "offload_optimizer=true", "offload_params=false", "max_grad_norm=0.5");
  EXPECT_THAT(read(deepspeed(zero_3)), expected);
  EXPECT_THAT(summary.without_effect, UnorderedElementsAre("loss_scale", "pin_memory", "stage3_max_live_parameters"));
  EXPECT_THAT(summary.note, HasSubstr("The warm-up is linear"));

  const std::string head = "distributed_type: DEEPSPEED\ndeepspeed_config:\n";
  EXPECT_THAT(read(accelerate(head + "  deepspeed_config_file: " + (folder / "ds.json").string())), expected);
  EXPECT_THAT(
      read(accelerate(head + "  zero_stage: 1\n  offload_param_device: cpu\n  gradient_accumulation_steps: 4\n")),
      UnorderedElementsAre("zero_stage=1", "offload_params=true", "gradient_accumulation_steps=4"));
}

TEST_F(Configs, AJobMayNotContradictWhatTransformersChecks) {
  EXPECT_THAT(reading(deepspeed(zero_3) + Words{"--max_grad_norm=1"}),
              refuses("ds.json:12: sets max_grad_norm to 0.5, but the command line sets it to 1", "\"auto\""));
  EXPECT_THAT(reading(deepspeed(zero_3) + accelerate("distributed_type: MULTI_GPU\nmixed_precision: fp16\n")),
              refuses("ds.json:3", "launch.yaml:2"));
  EXPECT_THAT(reading(deepspeed(zero_3) + Words{"--fsdp"}), refuses("both FSDP and DeepSpeed"));
  EXPECT_THAT(read(deepspeed(R"({"gradient_clipping": 1.0, "zero_optimization": {"stage": 2}})") +
                   Words{"--max_grad_norm=1", "--zero_stage=0"}),
              ElementsAre());
}

TEST_F(Configs, TheGlobalBatchDecidesAnOpenFactor) {
  const Words job = deepspeed(R"({"train_batch_size": 24})") + Words{"--num_processes=2"};
  EXPECT_THAT(read(job), ElementsAre("per_device_train_batch_size=12"));
  EXPECT_THAT(read(job + Words{"--batch_size=3"}), ElementsAre("gradient_accumulation_steps=4"));
  EXPECT_THAT(read(job + Words{"--batch_size=3", "--gradient_accumulation_steps=4"}), ElementsAre());
  EXPECT_THAT(reading(job + Words{"--batch_size=3", "--gradient_accumulation_steps=2"}), refuses("is 24", "3 x 2"));
  EXPECT_THAT(reading(job + Words{"--batch_size=5"}), refuses("is 24", "5 x 1"));
  EXPECT_THAT(reading(job + Words{"--pipeline_stages=2"}), refuses("stages"));
}

TEST_F(Configs, AFaultNamesItsLine) {
  EXPECT_THAT(reading(fsdp("fsdp_ofload_params: true")), refuses("launch.yaml:2", "Did you mean fsdp_offload_params?"));
  EXPECT_THAT(reading(fsdp("fsdp_offload_params: maybe")), refuses("launch.yaml:2", "true or false"));
  EXPECT_THAT(reading(accelerate("distributed_type: XLA\n")), refuses("launch.yaml:1", "MULTI_GPU"));
  EXPECT_THAT(reading(accelerate("learning_rate: 1\n")), refuses("not a config of accelerate"));
  EXPECT_THAT(reading(accelerate("distributed_type: FSDP\nnum_processes: 0\n")),
              refuses("launch.yaml:2", "at least 1"));
  EXPECT_THAT(reading(accelerate("distributed_type: FSDP\nfsdp_config: &a {b: *a}\n")), refuses("too large"));
  EXPECT_THAT(reading(accelerate("distributed_type: FSDP\nparallelism_config: {parallelism_config_tp_size: x}\n")),
              refuses("tp_size", "integer"));
  EXPECT_THAT(reading(deepspeed("{\n\"zero_optimisation\": {\"stage\": 2}}")),
              refuses("ds.json:2", "Did you mean zero_optimization?"));
  EXPECT_THAT(reading(deepspeed(R"({"zero_optimization": {"offload_param": {"device": "nvme"}}})")), refuses("nvme"));
  EXPECT_THAT(reading(deepspeed(R"({"optimizer": {"type": "Lamb"}})")), refuses("Lamb", "AdamW"));
  EXPECT_THAT(reading(deepspeed(R"({"gradient_clipping": 1, "gradient_clipping": 2})")), refuses("set again"));
  EXPECT_THAT(reading(deepspeed("\n")), refuses("ds.json: is empty"));
  EXPECT_THAT(reading({"--deepspeed", folder / "absent.json"}), refuses("deepspeed", "absent.json"));
}

TEST_F(Configs, TrlsLauncherFlagsBecomeOptions) {
  const auto job = [&](const std::string& keys, const Words& flags = {}) {
    return Words{folder.write("job.yaml", keys)} + flags;
  };
  EXPECT_THAT(
      read(job("nproc_per_node: 4\nnnodes: 2\nmaster_port: 99\nmixed_precision: fp16\noffload_param_device: cpu")),
      IsSupersetOf({"num_processes=8", "main_process_port=99", "fp16=true", "offload_params=true"}));
  EXPECT_THAT(read(job("accelerate_config: zero2")), IsSupersetOf({"zero_stage=2", "bf16=true", "num_processes=8"}));
  EXPECT_TRUE(wants_gpus);
  EXPECT_THAT(read(job("accelerate_config: fsdp2\nnproc_per_node: 2")),
              IsSupersetOf({"zero_stage=3", "num_processes=2"}));
  EXPECT_THAT(read(job("num_processes: 3", {"--nproc_per_node", "2"})), ElementsAre());
  EXPECT_THAT(reading({"--num_processes", "3", "--nproc_per_node", "2"}), refuses("nproc_per_node", "given as \"3\""));
}

TEST_F(Configs, AccelerateConfigTakesJsonLongerThanAFilesName) {
  const std::string config = R"({"distributed_type": "FSDP",)" + std::string(300, ' ') + R"("num_processes": 2})";
  EXPECT_THAT(read({folder.write("job.yaml", "accelerate_config: '" + config + "'")}),
              IsSupersetOf({"zero_stage=3", "num_processes=2"}));
}

TEST_F(Configs, TheKeyEnvSetsVariables) {
  const Path job = folder.write("job.yaml", "env:\n  BURNISH_TEST_NUMBER: 0\n  BURNISH_TEST_TEXT: a b\n");
  run_ok(Words{"inspect", "sft", job} + tiny("llama2"));
  EXPECT_STREQ(std::getenv("BURNISH_TEST_NUMBER"), "0");
  EXPECT_STREQ(std::getenv("BURNISH_TEST_TEXT"), "a b");
}

}  // namespace
}  // namespace burnish::testing
