#pragma once

#include "cli/support/preference_job.h"

namespace burnish::testing {

/// The options with which a tiny model calls tools. They name a tokenizer that this writes into the folder.
inline Words with_tools(const Path& folder) {
  const Path agents = golden_path("../agents");
  std::filesystem::create_directories(folder);
  for (const Path& file : {golden_path("models/tokenizer/tokenizer.json"), agents / "chat_template.jinja",
                           agents / "tokenizer_config.json"})
    copy_file(file, folder / file.filename(), std::filesystem::copy_options::overwrite_existing);
  return {"--tokenizer_name_or_path", folder, "--tools", agents / "tools.py:echo", "--max_new_tokens", "60"};
}

/// A test that runs three steps of an online method on ten prompts. Unless it names others, the reward is the number of
/// tokens, negated.
struct OnlineJobs : PreferenceJobs {
  OnlineJobs() { rows = folder.write("prompts.jsonl", random_completions(10)); }

  [[nodiscard]] Words online(const std::string& command, const Path& model) const {
    const bool has_rewards = !command.ends_with("distill");
    return job(command, model) + (has_rewards ? Words{"--reward_funcs", "length"} : Words()) +
           Words{"--max_steps",      "3",          "--batch_size",    "8",   "--max_new_tokens", "12",
                 "--stop_token_ids", "6,7,8,9,10", "--learning_rate", "0.05"} +
           (command.ends_with("ppo") || !has_rewards ? Words() : Words{"--num_generations", "4"});
  }

  /// Returns the output folder.
  Path tune(const std::string& method, const Path& model, const std::string& name, const Words& options = {}) {
    last = run_ok(online(method, model) + Words{"--output_dir", folder / name, "--overwrite_output_dir"} + options);
    return folder / name;
  }

  static std::vector<Json> completions(const Path& output) {
    return Outcome{.out = read_file(output / "completions.jsonl")}.lines();
  }
};

}  // namespace burnish::testing
