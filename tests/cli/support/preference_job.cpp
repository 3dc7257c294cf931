#include "cli/support/preference_job.h"

#include "core/random.h"

namespace burnish::testing {
namespace {

std::string words(uint64_t row, uint64_t part, uint64_t most) {
  const RandomKey key = RandomKey(row).with(part);
  std::string letters(1 + key.bits(0) % most, ' ');
  for (size_t i = 0; i < letters.size(); ++i) letters[i] = static_cast<char>('a' + key.bits(i + 1) % 26);
  return letters;
}

}  // namespace

std::string random_pairs(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    Json row = {{"prompt", words(i, 0, 15)}, {"chosen", words(i, 1, 45)}, {"rejected", words(i, 2, 30)}};
    if (i % 3 == 0) row["margin"] = 0.5;
    text += row.dump() + "\n";
  }
  return text;
}

std::string random_completions(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    text += Json({{"prompt", words(i, 0, 15)}, {"completion", words(i, 1, 45)}, {"label", i % 3 > 0}}).dump() + "\n";
  }
  return text;
}

Words PreferenceJobs::job(const std::string& command, const Path& model) const {
  const size_t space = command.find(' ');
  const Words name =
      space == std::string::npos ? Words{command} : Words{command.substr(0, space), command.substr(space + 1)};
  const Path file = folder.write(
      "job.yaml", "optim: sgd\nlearning_rate: 0.2\nbatch_size: 4\nnum_train_epochs: 1\nlogging_steps: 1\n");
  return name + Words{file, "--model_name_or_path", model, "--dataset_name", rows, "--output_dir", folder / "out"};
}

Path PreferenceJobs::train(const std::string& method, const Path& model, const std::string& name,
                           const Words& options) {
  last = run_ok(job(method, model) + Words{"--output_dir", folder / name} + options);
  return folder / name;
}

Json PreferenceJobs::evaluate(const std::string& method, const Path& model, const Words& options) const {
  Json metrics = run_ok(job("eval " + method, model) + Words{"--json"} + options).lines().at(0);
  metrics.erase("eval_runtime");
  return metrics;
}

Path PreferenceJobs::model(const std::string& family, const Json& changes) {
  Path path = changed_model(family, changes, folder / (family + "-" + std::to_string(++models)));
  std::filesystem::copy(golden_path("models/tokenizer"), path);
  return path;
}

Path PreferenceJobs::adapter(const std::string& family) {
  const Path base = model(family);
  Path path = base.string() + "-adapter";
  std::filesystem::copy(golden_path("models") / family / "adapter", path);
  Json config = read_json_object(path / "adapter_config.json");
  config["base_model_name_or_path"] = base;
  write_json(path / "adapter_config.json", config);
  return path;
}

}  // namespace burnish::testing
