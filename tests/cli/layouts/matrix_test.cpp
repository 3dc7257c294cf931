// Every layout against one baseline: the same job on one rank, on the CPU, with nothing sharded or recomputed.

#include <cstdlib>
#include <fstream>
#include <iostream>

#include <ATen/CPUGeneratorImpl.h>
#include <fmt/format.h>

#include "cli/support/case_space.h"
#include "cli/support/online_job.h"
#include "store/tensor_io.h"

namespace burnish::testing {
namespace {

using Case = CaseSpace::Case;

bool is_online(const std::string& method) {
  return method.starts_with("ppo") || method.starts_with("grpo") || method == "rloo" || method == "distill";
}

/// These differ from a Llama only within their layers, so a method of each kind will do.
const std::set<std::string> variants = {
    "gemma2", "gemma3",  "gemma3_vision", "phi3",      "phi4",          "smollm3",     "olmo2",
    "olmo3",  "granite", "ministral3",    "qwen2_moe", "qwen3_5",       "qwen3_5_moe", "qwen3_next",
    "lfm2",   "gemma4",  "deepseek_v3",   "glm4_moe",  "glm4_moe_lite", "gemma4_moe",  "gpt_oss"};

bool has_experts(const std::string& family) {
  return family.find("moe") != std::string::npos || family == "mixtral" || family == "qwen3_next" ||
         family == "deepseek_v3" || family == "gpt_oss";
}

const CaseSpace axes(
    {{"method",
      {"sft", "reward", "dpo", "aot", "kto", "ppo", "ppo with a value model", "grpo", "grpo with tools", "rloo",
       "distill"}},
     {"reference", {"held", "precomputed"}},
     {"family",
      {"llama2", "llama3",      "mistral",    "qwen2",         "qwen3",      "gpt2",        "mixtral",    "qwen3_moe",
       "bart",   "gemma2",      "gemma3",     "gemma3_vision", "phi3",       "phi4",        "smollm3",    "olmo2",
       "olmo3",  "granite",     "ministral3", "qwen2_moe",     "qwen3_5",    "qwen3_5_moe", "qwen3_next", "lfm2",
       "gemma4", "deepseek_v3", "glm4_moe",   "glm4_moe_lite", "gemma4_moe", "gpt_oss"}},
     {"sampler", {"roomy", "tight"}},
     {"tuning", {"full", "lora", "4-bit", "8-bit"}},
     {"optim", {"sgd", "adamw", "paged_adamw_8bit", "adafactor"}},
     {"dtype", {"float32", "bfloat16", "float16"}},
     {"num_processes", {"1", "2", "3", "4"}},
     {"pipeline_stages", {"1", "2", "3", "4"}},
     {"mesh", {"plain", "context", "experts", "both"}},
     {"zero_stage", {"0", "1", "2", "3"}},
     {"offload_params", {"false", "true"}},
     {"offload_optimizer", {"false", "true"}},
     {"recomputation", {"none", "some", "all", "offloaded"}},
     {"accumulation", {"false", "true"}},
     {"micro_batch_tokens", {"1024", "40"}},
     {"device", {"cpu", "sim"}},
     {"head_width", {"own", "64", "128", "256"}},
     {"activations", {"float32", "narrow", "bf16 products"}}},
    [](const CaseSpace& self, const Case& choice) {
      const auto number = [&](const char* axis) { return std::stoi(self.value(choice, axis)); };
      const std::string& family = self.value(choice, "family");
      const std::string& method = self.value(choice, "method");
      const std::string& mesh = self.value(choice, "mesh");
      if (mesh != "plain" && number("num_processes") == number("pipeline_stages")) return false;
      if ((mesh == "experts" || mesh == "both") && !has_experts(family)) return false;
      if (family == "bart" && method != "sft" && !is_online(method)) return false;
      if (family == "bart" && method == "grpo with tools") return false;
      // Their recurrent states and windows are kept between turns in ways of their own.
      const bool takes_turns = method == "grpo with tools" && (family == "qwen3_5" || family == "gemma4");
      if (variants.contains(family) && !takes_turns && method != "sft" && method != "reward" && method != "dpo" &&
          method != "grpo")
        return false;
      if (self.value(choice, "activations") == "narrow" &&
          (self.value(choice, "dtype") == "float32" || self.value(choice, "optim") != "sgd"))
        return false;
      if (self.value(choice, "activations") == "bf16 products" &&
          (self.value(choice, "device") != "cpu" || self.value(choice, "optim") != "sgd"))
        return false;
      // Their heads have no width of their own, or no module of their own to draw anew.
      const bool keeps_heads = family == "gpt2" || family == "bart" || family.starts_with("phi") ||
                               family == "gemma3_vision" || family == "qwen3_5_moe" || family == "lfm2" ||
                               family.starts_with("gemma4") || family == "gpt_oss" || family == "deepseek_v3" ||
                               family == "glm4_moe_lite";
      if (keeps_heads && self.value(choice, "head_width") != "own") return false;
      // The gradient of a key's bias is zero but for rounding, and Adafactor makes full steps of that.
      const bool follows_noise = (family == "gpt2" || family == "bart") && self.value(choice, "tuning") == "full" &&
                                 self.value(choice, "optim") == "adafactor";
      return number("num_processes") % number("pipeline_stages") == 0 && !follows_noise;
    });

constexpr int rows_per_step = 12;

/// The family's model with dropout. Its own heads are too narrow for a GPU's fused attention, so they may be drawn
/// anew.
Path model_of(const Case& choice, const Path& folder) {
  const std::string& family = axes.value(choice, "family");
  if (family == "gpt2")
    return changed_model(family, {{"attn_pdrop", 0.1}, {"embd_pdrop", 0.1}, {"resid_pdrop", 0.1}}, folder);
  if (family == "bart")
    return changed_model(family, {{"dropout", 0.1}, {"attention_dropout", 0.1}, {"activation_dropout", 0.1}}, folder);
  // The rows lie on both sides of this length.
  if (family == "phi3")
    return changed_model(family, {{"original_max_position_embeddings", 16}, {"resid_pdrop", 0.1}}, folder);
  if (axes.value(choice, "head_width") == "own") return changed_model(family, {{"attention_dropout", 0.1}}, folder);

  // Fused attention has no dropout.
  const int64_t width = std::stoi(axes.value(choice, "head_width"));
  // These two name the scale of attention, which must follow the width or a softmax would be all but one-hot.
  const bool is_gemma = family.starts_with("gemma");
  Json changes = {{"head_dim", width}};
  if (is_gemma) changes["query_pre_attn_scalar"] = width;
  if (family == "granite") changes["attention_multiplier"] = 1 / std::sqrt(width);
  changed_model(family, changes, folder);
  Weights weights = read_weights(folder, "model");
  const int64_t own = weights.at("model.layers.1.self_attn.o_proj.weight").size(1) /
                      read_json_object(folder / "config.json")["num_attention_heads"].get<int64_t>();
  const at::Generator draws = at::detail::createCPUGenerator(0);
  for (auto& [name, weight] : weights) {
    if (name.find(".self_attn.") == std::string::npos || name.ends_with("o_proj.bias")) continue;
    const bool sums_heads = name.ends_with("o_proj.weight");
    std::vector<int64_t> shape = weight.sizes().vec();
    shape[sums_heads ? 1 : 0] = shape[sums_heads ? 1 : 0] / own * width;
    const Tensor spread =
        weight.std() * (sums_heads ? std::sqrt(static_cast<double>(own) / static_cast<double>(width)) : 1);
    const bool stores_less_one = is_gemma || family == "qwen3_5" || family == "qwen3_next";
    weight = (at::randn(shape, draws) * spread + (name.ends_with("norm.weight") && !stores_less_one ? 1 : 0))
                 .to(weight.dtype());
  }
  std::filesystem::remove(folder / "model.safetensors");
  write_weights(folder, "model", weights);
  return folder;
}

/// As they are drawn, Gemma 4's branches drown the residual stream, and magnify rounding so much that a sampler in 16
/// bits draws other tokens in the first step.
Path with_damped_branches(const std::string& family, const Path& model) {
  if (!family.starts_with("gemma4")) return model;
  Weights weights = read_weights(model, "model");
  for (auto& [name, weight] : weights) {
    if (name.find(".post_") != std::string::npos) weight = weight / 4;
  }
  std::filesystem::remove(model / "model.safetensors");
  write_weights(model, "model", weights);
  return model;
}

/// Of another depth and width than most students, or else an encoder-decoder with other weights.
Path teacher_of(const Case& choice, const Path& folder) {
  const bool is_bart = axes.value(choice, "family") == "bart";
  changed_model(is_bart ? "bart" : "gemma2", Json::object(), folder);
  Weights weights = read_weights(folder, "model");
  for (auto& [name, weight] : weights) weight = weight.roll(1, -1);
  std::filesystem::remove(folder / "model.safetensors");
  write_weights(folder, "model", weights);
  return folder;
}

/// From the second step on, 16-bit activations may sample another token, and two runs cannot be compared. A 16-bit
/// weight that rounds the other way can likewise send a token to another expert.
bool takes_one_step(const Case& choice) {
  const std::string& family = axes.value(choice, "family");
  return axes.value(choice, "activations") != "float32" ||
         (has_experts(family) && variants.contains(family) && axes.value(choice, "dtype") != "float32");
}

/// What decides the result.
Words job_of(const Case& choice, const TempFolder& folder) {
  const auto is = [&](const char* axis, const char* value) { return axes.value(choice, axis) == value; };
  // Where a gradient is only rounding error, Adam with its usual epsilon makes a full step of it.
  // PPO makes two updates in a step.
  const double rate = (is("optim", "sgd") ? 0.2 : 0.003) / (axes.value(choice, "method").starts_with("ppo") ? 2 : 1);
  const Path file = folder.write("job.yaml", fmt::format("learning_rate: {}\n", rate) +
                                                 "adam_epsilon: 1e-3\nweight_decay: 0.01\nmax_steps: 3\n"
                                                 "logging_steps: 1\nsave_strategy: no\nval_size: 1\n");
  const std::map<std::string, Words> methods = {
      {"sft", {"sft"}},
      {"reward", {"reward", "--center_rewards_coefficient", "0.1"}},
      {"dpo", {"dpo", "--rpo_alpha", "0.5", "--ld_alpha", "0.5"}},
      {"aot", {"dpo", "--loss_type", "aot", "orpo"}},
      {"kto", {"kto", "--undesirable_weight", "1.5"}},
      {"ppo",
       {"ppo", "--ppo_epochs", "1", "--num_mini_batches", "2", "--adap_kl_ctrl", "--missing_eos_penalty", "0.3"}},
      {"ppo with a value model", {"ppo", "--ppo_epochs", "2", "--whiten_rewards"}},
      {"grpo", {"grpo", "--num_generations", "4", "--num_iterations", "2", "--beta", "0.1", "--loss_type", "cispo"}},
      {"grpo with tools",
       {"grpo", "--num_generations", "4", "--beta", "0.1", "--entropy_coef", "0.02", "--sync_ref_model",
        "--ref_model_sync_steps", "1"}},
      {"rloo", {"rloo", "--num_generations", "3", "--mask_truncated_completions"}},
      {"distill", {"distill", "--beta", "0.4", "--lmbda", "0.7", "--temperature", "0.8", "--ignore_fields", "label"}}};
  const Words& method = methods.at(axes.value(choice, "method"));
  // After one is held out, an epoch is a full step and then a step of two rows, which leaves some ranks idle.
  const auto rows = method[0] == "reward" || method[0] == "dpo" ? random_pairs : random_completions;
  Words job = Words{method[0], file, "--disable_dropout", "false"} + Words(method.begin() + 1, method.end()) +
              tiny_at(with_damped_branches(axes.value(choice, "family"), model_of(choice, folder / "model"))) +
              Words{"--dataset_name", folder.write("rows.jsonl", rows(rows_per_step + 3))};
  if (is_online(method[0])) job = job + Words{"--max_new_tokens", "10", "--stop_token_ids", "6,7,8,9,10"};
  if (method[0] == "distill") {
    job = job + Words{"--teacher_model_name_or_path", teacher_of(choice, folder / "teacher")};
  } else if (is_online(method[0])) {
    const Path judge = folder / "judge";
    for (const char* part : {"preferences/qwen3_reward", "models/tokenizer"})
      std::filesystem::copy(golden_path(part), judge);
    job = job + Words{"--reward_funcs", "length", judge};
  }
  if (is("method", "grpo with tools")) job = job + with_tools(folder / "tokenizer");
  if (is("method", "ppo with a value model") && !is("family", "bart"))
    job = job + Words{"--value_model_name_or_path", folder / "model"};
  for (const std::string axis : {"optim", "dtype"}) job = job + Words{"--" + axis, axes.value(choice, axis)};
  if (is("family", "mixtral") || is("family", "qwen3_moe")) job = job + Words{"--router_aux_loss_coef", "0.1"};
  if (is("activations", "narrow")) job = job + Words{"--kernels", "gpu"};
  if (is("activations", "bf16 products")) job = job + Words{"--matmul_dtype", "bfloat16"};
  if (takes_one_step(choice)) job = job + Words{"--max_steps", "1"};
  if (is("tuning", "4-bit")) job = job + Words{"--load_in_4bit", "--use_bnb_nested_quant"};
  if (is("tuning", "8-bit")) job = job + Words{"--load_in_8bit"};
  if (is("tuning", "full")) return job;
  return job + Words{"--use_peft", "--lora_r", "3", "--lora_dropout", "0.1", "--lora_target_modules", "all-linear"};
}

/// What must not.
Words layout_of(const Case& choice, const TempFolder& folder) {
  Words layout;
  const std::string& method = axes.value(choice, "method");
  if (axes.value(choice, "reference") == "precomputed" && method != "sft" && method != "reward" && !is_online(method)) {
    layout = {"--precompute_ref_log_probs", "--reference_cache_dir", folder / "cache"};
  }
  if (axes.value(choice, "sampler") == "tight" && is_online(method)) {
    layout = {"--ds3_gather_for_generation", "false", "--kv_cache_memory", "1"};
  }
  for (const std::string axis : {"num_processes", "pipeline_stages", "zero_stage", "offload_params",
                                 "offload_optimizer", "micro_batch_tokens", "device"}) {
    layout = layout + Words{"--" + axis, axes.value(choice, axis)};
  }
  const std::map<std::string, Words> recomputation = {{"none", {"--gradient_checkpointing", "false"}},
                                                      {"some", {"--gradient_checkpointing_layers", "1"}},
                                                      {"all", {"--gradient_checkpointing"}},
                                                      {"offloaded", {"--activation_offloading"}}};
  const int peers = std::stoi(axes.value(choice, "num_processes")) / std::stoi(axes.value(choice, "pipeline_stages"));
  const bool accumulates = axes.value(choice, "accumulation") == "true";
  // Of four ranks, an axis takes all or two, as two other choices happen to fall.
  const auto size_of = [&](const char* axis, bool takes_half) {
    const std::string& mesh = axes.value(choice, "mesh");
    return mesh != axis && mesh != "both" ? 1 : peers == 4 && takes_half ? 2 : peers;
  };
  const int context = size_of("context", accumulates);
  const int experts = size_of("experts", axes.value(choice, "sampler") == "tight");
  layout = layout +
           Words{"--context_parallel_size", std::to_string(context), "--expert_parallel_size", std::to_string(experts)};
  const std::string share = std::to_string(rows_per_step / (peers / context));
  return layout + recomputation.at(axes.value(choice, "recomputation")) +
         Words{"--per_device_train_batch_size", accumulates ? "1" : share, "--gradient_accumulation_steps",
               accumulates ? share : "1"};
}

/// Relative: of logged losses and norms, and of weights to the largest in their tensor.
struct Difference {
  double metrics = 0;
  double weights = 0;
  std::string worst_metric;
  std::string worst_weight;
};

/// The other optimizers magnify the rounding of small gradients; tests/store gives them identical ones. In 16 bits,
/// masters that differ in their last place may round to neighbouring values.
Difference bound_for(const Case& choice) {
  const std::string& dtype = axes.value(choice, "dtype");
  if (axes.value(choice, "activations") == "bf16 products") return {0x1p-7, 0x1p-5};
  if (dtype == "float32") return {1e-5, axes.value(choice, "optim") == "sgd" ? 1e-5 : 2e-4};
  // Their gradients are rounded by how a step is cut.
  if (axes.value(choice, "activations") == "narrow")
    return dtype == "bfloat16" ? Difference{0x1p-7, 0x1p-5} : Difference{0x1p-10, 0x1p-8};
  return dtype == "bfloat16" ? Difference{1e-3, 0x1p-7} : Difference{2e-4, 0x1p-10};
}

Difference difference(const Path& actual, const Path& expected, const Case& choice) {
  Difference most;
  const auto raise = [](double& so_far, double error) {
    so_far = std::isnan(error) ? INFINITY : std::max(so_far, error);
  };
  const std::vector<Json> lines = logged(actual, "step");
  const std::vector<Json> wanted = logged(expected, "step");
  EXPECT_EQ(wanted.size(), takes_one_step(choice) ? 2 : 4);
  const bool samples = is_online(axes.value(choice, "method"));
  // An online loss is a sum of terms near 1 that mostly cancel. CISPO's are log-probs, as large as the entropy, and in
  // bf16 their advantages have the rounding of a reward model, which depends on whether a prompt runs once or apart.
  const bool has_log_probs =
      axes.value(choice, "method") == "grpo" && axes.value(choice, "activations") == "bf16 products";
  const double term = has_log_probs ? wanted[0].at("entropy").get<double>() : 1.0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    for (const char* key : {"loss", "grad_norm", "aux_loss", "eval_loss", "num_tokens"}) {
      if (!wanted[i].contains(key)) continue;
      const double expected_value = wanted[i][key];
      const double scale =
          std::max(std::abs(expected_value), samples && std::string_view(key).ends_with("loss") ? term : 0.0);
      const double before = most.metrics;
      raise(most.metrics, std::abs(lines.at(i).at(key).get<double>() - expected_value) / scale);
      if (most.metrics > before) most.worst_metric = key;
    }
  }
  const std::string stem = TensorFiles::exist(expected, "model") ? "model" : "adapter_model";
  const Weights weights = read_weights(actual, stem);
  for (const auto& [name, narrow] : read_weights(expected, stem)) {
    const Tensor value = narrow.to(at::kDouble);
    const double before = most.weights;
    raise(most.weights, ((weights.at(name) - value).abs().max() / value.abs().max().clamp_min(1e-30)).item<double>());
    if (most.weights > before) most.worst_weight = name;
  }
  return most;
}

int64_t differing_completions(const Path& actual, const Path& expected) {
  std::ifstream found(actual / "completions.jsonl");
  std::ifstream wanted(expected / "completions.jsonl");
  int64_t count = 0;
  for (std::string a, b; std::getline(found, a) && std::getline(wanted, b);)
    count += Json::parse(a).at("completion_ids") != Json::parse(b).at("completion_ids") ? 1 : 0;
  return count;
}

void check(const Case& choice, const Words& more = {}) {
  SCOPED_TRACE(axes.describe(choice));
  const TempFolder folder;
  const bool may_tie = is_online(axes.value(choice, "method")) && axes.value(choice, "activations") != "float32";
  const Words job = job_of(choice, folder) + more + (may_tie ? Words{"--log_completions"} : Words{});
  // The baseline is on the CPU, with the kernels of the case. tests/ops compares the sets of kernels with each other.
  // In 16 bits, that option would narrow the activations too.
  const bool is_sim_in_fp32 = axes.value(choice, "device") == "sim" && axes.value(choice, "dtype") == "float32";
  const Words kernels = is_sim_in_fp32 ? Words{"--kernels", "gpu"} : Words{};
  run_ok(job + kernels + Words{"--output_dir", folder / "baseline", "--batch_size", std::to_string(rows_per_step)});
  run_ok(job + Words{"--output_dir", folder / "out"} + layout_of(choice, folder));

  // A sequence that was preempted is read again as a prompt, which in 16 bits can swap two tokens that are nearly tied.
  // That is so rare that it may happen to one completion, and then not under another seed.
  if (may_tie && more.empty() && differing_completions(folder / "out", folder / "baseline") == 1) {
    std::cout << "One completion differs, so this case runs again with another seed:\n";
    return check(choice, {"--seed", "1"});
  }
  const Difference found = difference(folder / "out", folder / "baseline", choice);
  const Difference bound = bound_for(choice);
  EXPECT_LE(found.metrics, bound.metrics) << found.worst_metric;
  EXPECT_LE(found.weights, bound.weights) << found.worst_weight;
  std::cout << fmt::format("{:.1e} {:.1e}  {}\n", found.metrics, found.weights, axes.describe(choice)) << std::flush;
}

/// The cases are dealt into parts, which can run side by side.
constexpr size_t matrix_parts = 8;

class LayoutMatrix : public ::testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(Part, LayoutMatrix, ::testing::Range<size_t>(0, matrix_parts));

Case in_fp32(const Case& choice) { return axes.with(axes.with(choice, "dtype", "float32"), "activations", "float32"); }

void check_part(const std::vector<Case>& cases, size_t part) {
  ASSERT_GE(cases.size(), 24);
  for (size_t i = part; i < cases.size(); i += matrix_parts) {
    check(cases[i]);
    // Adam hides a wrong scale and 16 bits a small error, so each layout is also held to the strictest bound.
    const Case strict = in_fp32(axes.with(cases[i], "optim", "sgd"));
    if (strict != cases[i]) check(strict);
  }
}

TEST_P(LayoutMatrix, EveryPairOfValues) { check_part(axes.all_pairs_without("mesh"), GetParam()); }
TEST_P(LayoutMatrix, EveryValueOnEachMesh) { check_part(axes.all_pairs_with("mesh"), GetParam()); }

/// Runs the case again with its rows divided, if it has the ranks.
void check_in_context(const Case& choice, const Words& words) {
  if (axes.value(choice, "num_processes") != axes.value(choice, "pipeline_stages"))
    check(axes.with(in_fp32(choice), "mesh", "context"), words);
}

TEST(LayoutMatrixOfMeshes, HasEveryFamilyAndMethodOnEachAxis) {
  std::map<std::string, std::set<std::string>> meshes;
  for (const Case& choice : axes.all_pairs_with("mesh")) {
    for (const char* axis : {"family", "method"}) meshes[axes.value(choice, axis)].insert(axes.value(choice, "mesh"));
  }
  EXPECT_EQ(meshes.size(), 30 + 11);
  const std::set<std::string> offline = {"sft", "reward", "dpo", "aot", "kto"};
  for (const auto& [name, found] : meshes)
    EXPECT_EQ(found.size(), has_experts(name) || is_online(name) || offline.contains(name) ? 3 : 1) << name;
}

/// Options that change the arithmetic of a step, in turn on every ninth layout. Supervised tuning takes them all.
TEST(LayoutMatrixOfOptions, EachOnSomeLayouts) {
  const std::vector<std::tuple<std::string, std::string, Words>> options = {
      {"full", "adamw", {"--optim", "muon"}},
      {"lora", "adamw", {"--optim", "muon", "--loraplus_lr_ratio", "4"}},
      {"4-bit", "sgd", {"--loraplus_lr_ratio", "4", "--trainable_token_indices", "4", "9", "10"}},
      {"full", "sgd", {"--label_smoothing_factor", "0.2", "--neftune_noise_alpha", "5"}}};
  const std::vector<Case> cases = axes.all_pairs_without("mesh");
  for (size_t i = 0; i < cases.size(); i += 9) {
    if (axes.value(cases[i], "family") == "bart") continue;
    const auto& [tuning, optimizer, words] = options[i / 9 % options.size()];
    Case choice = axes.with(axes.with(axes.with(cases[i], "method", "sft"), "tuning", tuning), "optim", optimizer);
    check(in_fp32(choice), words);
    check_in_context(choice, words);
  }
}

/// The other kinds of adapter, in turn on every twelfth layout, with its own method.
TEST(LayoutMatrixOfOptions, EachKindOfAdapterOnSomeLayouts) {
  const TempFolder earlier;
  run_ok(Words{"sft", "--use_peft", "--learning_rate", "0.01", "--output_dir", earlier / "out"} + tiny("llama3"));
  const std::vector<std::pair<std::string, Words>> kinds = {
      {"gpt2", {"--use_dora"}},
      {"qwen3_5", {"--init_lora_weights", "pissa"}},
      {"llama3", {"--adapter_name_or_path", earlier / "out", "--create_new_adapter"}},
      {"qwen2", {"--use_dora", "--init_lora_weights", "pissa_niter_2"}}};
  const std::vector<Case> cases = axes.all_pairs_without("mesh");
  for (size_t i = 0; i < cases.size(); i += 12) {
    const auto& [family, words] = kinds[i / 12 % kinds.size()];
    Case choice = axes.with(axes.with(axes.with(cases[i], "family", family), "head_width", "own"), "optim", "sgd");
    if (axes.value(choice, "tuning") == "full") choice = axes.with(choice, "tuning", "lora");
    check(choice, words);
    check_in_context(choice, words);
  }
}

// ./dev matrix runs this one.
TEST(LayoutSample, DISABLED_SeededCases) {
  const auto number = [](const char* name) {
    return std::getenv(name) != nullptr ? std::stoull(std::getenv(name)) : 0;
  };
  ASSERT_GT(number("BURNISH_MATRIX_CASES"), 0);
  for (uint64_t i = 0; i < number("BURNISH_MATRIX_CASES"); ++i) {
    check(axes.random_case(RandomKey(number("BURNISH_MATRIX_SEED")).with("matrix").with(i)));
  }
}

}  // namespace
}  // namespace burnish::testing
