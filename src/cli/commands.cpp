#include "cli/commands.h"

#include <array>

#include "cli/foreign_options.h"
#include "method/generate.h"
#include "method/merge.h"
#include "method/sft.h"

namespace burnish {
namespace {

template <class Kind>
std::unique_ptr<Command> make() {
  return std::make_unique<Kind>();
}

constexpr std::array entries = {
    CommandEntry{.name = "sft",
                 .summary = "Fine-tune a model on texts, prompts with completions, or chats.",
                 .example = "--model_name_or_path MODEL --dataset_name chats.jsonl --use_peft --output_dir out",
                 .make = make<Sft>,
                 .takes_job = true,
                 .uses_ranks = true},
    CommandEntry{.name = "inspect sft",
                 .summary = "Show a job's rows as the model will see them, with the targets marked.",
                 .example = "--model_name_or_path MODEL --dataset_name chats.jsonl --assistant_only_loss",
                 .make = make<InspectSft>,
                 .takes_job = true,
                 .options_of = "sft"},
    CommandEntry{.name = "generate",
                 .summary = "Continue a prompt, or each row of a file.",
                 .example = "--model_name_or_path out --prompt \"Why is the sky blue?\"",
                 .make = make<Generate>},
    CommandEntry{.name = "merge",
                 .summary = "Fold a LoRA adapter into its base model.",
                 .example = "--adapter_name_or_path out --output_dir merged",
                 .make = make<Merge>},
};

}  // namespace

std::span<const CommandEntry> commands() { return entries; }

PreparedCommand::PreparedCommand(const CommandEntry& entry) : command(entry.make()) {
  command->declare(table);
  if (entry.takes_job) {
    launch.declare(table);
    configs.declare(table);
  }
  table.section("Output");
  table.option("json", json, "Write only JSON to standard output.");
  if (entry.takes_job) declare_foreign_options(table);
}

}  // namespace burnish
