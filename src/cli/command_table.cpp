#include "cli/command_table.h"

#include <vector>

#include "cli/commands/commands.h"
#include "compat/factory/keys.h"
#include "compat/launchers/options.h"
#include "compat/trl.h"
#include "method/methods.h"
#include "ops/kernels/gpu/device.h"
#include "train/training_command.h"

namespace burnish {
namespace {

void add(std::vector<CommandEntry>& entries, std::unique_ptr<Command> (*make)(), const char* name, const char* summary,
         const char* example, bool uses_ranks = false) {
  entries.push_back({name, summary, example, make, /*takes_job=*/false, uses_ranks});
}

void add_method(std::vector<CommandEntry>& entries, std::unique_ptr<Method> (*make)(), const std::string& name,
                const char* summary, const char* example) {
  using Mode = TrainingCommand::Mode;
  const auto maker = [make](Mode mode) {
    return [make, mode] { return std::make_unique<TrainingCommand>(make(), make_evaluation_task(), mode); };
  };
  entries.push_back({name, summary, example, maker(Mode::train), /*takes_job=*/true, /*uses_ranks=*/true});
  entries.push_back({"inspect " + name, "Show a job's rows as the model will see them, with the targets marked.",
                     "--model_name_or_path MODEL --dataset_name rows.jsonl", maker(Mode::inspect), /*takes_job=*/true,
                     /*uses_ranks=*/false, name});
  entries.push_back({"eval " + name, "Report a method's loss and metrics for a model, without training it.",
                     "--model_name_or_path out --dataset_name held_out.jsonl", maker(Mode::evaluate),
                     /*takes_job=*/true, /*uses_ranks=*/true, name});
  entries.push_back({"plan " + name, "Say whether a job fits, and what memory and time it takes, without running it.",
                     "--model_name_or_path MODEL --use_peft --gpu A100-40GB --num_processes 8", maker(Mode::plan),
                     /*takes_job=*/true, /*uses_ranks=*/false, name});
}

/// It comes after the methods, whose summaries it borrows.
void add_factory_job(std::vector<CommandEntry>& entries) {
  entries.push_back({"train", "Run a job file of LLaMA-Factory or Axolotl.", "job.yaml learning_rate=1e-4", nullptr,
                     /*takes_job=*/true, /*uses_ranks=*/true});
  for (size_t i = 1; !entries[i].options_of.empty(); ++i) {
    const CommandEntry like = entries[i];
    entries.push_back({like.name.substr(0, like.name.find(' ')) + " train", like.summary, "job.yaml", nullptr,
                       /*takes_job=*/true, like.uses_ranks, "train"});
  }
}

std::vector<CommandEntry> make_entries() {
  std::vector<CommandEntry> all;
  add_method(all, make_sft, "sft", "Fine-tune a model on texts, prompts with completions, or chats.",
             "--model_name_or_path MODEL --dataset_name chats.jsonl --use_peft --output_dir out");
  add_method(all, make_reward, "reward", "Train a reward model on pairs of a chosen and a rejected answer.",
             "--model_name_or_path MODEL --dataset_name pairs.jsonl --use_peft --output_dir out");
  add_method(all, make_dpo, "dpo", "Tune a model on such pairs with DPO, its variants, ORPO or SimPO.",
             "--model_name_or_path MODEL --dataset_name pairs.jsonl --use_peft --output_dir out");
  add_method(all, make_kto, "kto", "Tune a model on answers that are each marked as good or bad.",
             "--model_name_or_path MODEL --dataset_name labelled.jsonl --use_peft --output_dir out");
  add_method(
      all, make_ppo, "ppo", "Raise a reward by PPO, with a value head or a value model.",
      "--model_name_or_path MODEL --reward_model_path rm --dataset_name prompts.jsonl --use_peft --output_dir out");
  add_method(
      all, make_grpo, "grpo", "Raise a reward by comparing several completions of each prompt.",
      "--model_name_or_path MODEL --reward_funcs accuracy --dataset_name problems.jsonl --use_peft --output_dir out");
  add_method(
      all, make_rloo, "rloo", "The same with REINFORCE, and a baseline that leaves each completion out.",
      "--model_name_or_path MODEL --reward_funcs rewards.py:score --dataset_name prompts.jsonl --output_dir out");
  add_method(
      all, make_distill, "distill", "Teach a model the distributions of another, on its own completions.",
      "--model_name_or_path SMALL --teacher_model_name_or_path LARGE --dataset_name prompts.jsonl --output_dir out");
  add_factory_job(all);
  add(all, make_generate, "generate", "Continue a prompt, or each row of a file.",
      "--model_name_or_path out --prompt \"Why is the sky blue?\"", /*uses_ranks=*/true);
  all.back().other_keys = compat::factory_inference_keys;
  add(all, make_chat, "chat", "Talk to a model, and see its answers as they come.", "--model_name_or_path out",
      /*uses_ranks=*/true);
  all.back().other_keys = compat::factory_inference_keys;
  add(all, make_serve, "serve", "Answer requests to OpenAI's chat and completion endpoints.",
      "--model_name_or_path out --port 8000",
      /*uses_ranks=*/true);
  add(all, make_compare, "compare", "Judge models on the same rows, and say whether one is better.",
      "MODEL out --dataset_name held_out.jsonl --reward_funcs accuracy", /*uses_ranks=*/true);
  add(all, make_score, "score", "Score each row of a file with a reward model.",
      "--model_name_or_path out --dataset_name answers.jsonl");
  add(all, make_merge, "merge", "Fold a LoRA adapter into its base model.",
      "--adapter_name_or_path out --output_dir merged");
  all.back().other_keys = compat::factory_export_keys;
  add(all, make_upload, "upload", "Upload a model's folder to the Hugging Face hub.", "out --hub_model_id NAME");
  add(all, make_export, "export", "Write a model or an adapter as a GGUF file, for llama.cpp and Ollama.",
      "--model_name_or_path out --quantization q4_k_m --output model.gguf");
  add(all, make_report, "report", "Show the curves, memory, samples and options of runs on one HTML page.",
      "out other_out --output report.html");
  add(all, make_doctor, "doctor", "Check the devices, the fast kernels and the ranks' exchanges.", "--num_processes 2",
      /*uses_ranks=*/true);
  all.back().default_ranks = [] { return gpu::count() > 0 ? gpu::count() : 2; };
  return all;
}

}  // namespace

std::span<const CommandEntry> commands() {
  static const std::vector<CommandEntry> entries = make_entries();
  return entries;
}

PreparedCommand::PreparedCommand(const CommandEntry& entry) {
  if (!entry.make) {
    compat::declare(compat::factory_job_keys(), table);
    return;
  }
  command = entry.make();
  command->declare(table);
  if (entry.takes_job || entry.uses_ranks) launch.declare(table);
  if (entry.takes_job) compat::declare_launcher_options(table);
  table.section("Output");
  table.option("json", json, "Write only JSON to standard output.");
  if (entry.takes_job) compat::declare(compat::trl_keys(), table);
  if (entry.other_keys != nullptr) compat::declare(entry.other_keys(), table);
}

}  // namespace burnish
