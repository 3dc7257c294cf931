#include "method/resume.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

Json identity_of(const Json& method, const TrainingOptions& options, const Blueprint& blueprint, const Dataset& rows) {
  Json identity = {{"method", method.at("method")},
                   {"model's config", blueprint.config_fingerprint()},
                   {"tokenised rows", rows.fingerprint()},
                   {"seed", options.seed},
                   {"data_seed", options.data_seed.value_or(options.seed)},
                   {"train_sampling_strategy", options.steps.shuffled ? "random" : "sequential"},
                   {"dataloader_drop_last", options.steps.drop_last},
                   {"optim", options.optimizer.name()},
                   {"dtype", dtype_name(options.runtime.dtype())},
                   {"quantisation", options.runtime.quantization.name()},
                   {"use_peft", blueprint.tuning.lora.has_value()}};
  identity.update(method);
  if (const auto& lora = blueprint.tuning.lora) {
    identity["base model"] = blueprint.frozen_fingerprint();
    for (const char* key : {"r", "lora_alpha", "use_rslora", "target_modules", "modules_to_save"}) {
      identity[fmt::format("adapter's {}", key)] = lora->json().value(key, Json());
    }
  }
  return identity;
}

std::optional<Path> checkpoint_to_resume(const std::optional<std::string>& wish, const Recorder& recorder,
                                         Console& console) {
  const std::optional<bool> yes = wish ? as_boolean(*wish) : false;
  if (!yes) return Path(*wish);
  if (!*yes) return std::nullopt;
  if (auto last = recorder.last_checkpoint()) return last;
  console.warn(
      fmt::format("{} has no checkpoint to resume, so the job starts at its beginning.", recorder.path().string()));
  return std::nullopt;
}

}  // namespace

Start find_start(const Json& method, const TrainingOptions& options, const Blueprint& blueprint, const Dataset& rows,
                 const Ranks& ranks, const Recorder& recorder, Console& console) {
  const RunState fresh{.rows_per_step = options.steps.rows_per_step() * ranks.replicas.size(),
                       .identity = identity_of(method, options, blueprint, rows)};
  const std::optional<Path> checkpoint = checkpoint_to_resume(options.resume, recorder, console);
  if (!checkpoint) return {.state = fresh};

  if (const std::vector<std::string> found = ranks.all.all_gather_text(exists(*checkpoint) ? "found" : "");
      !found[0].empty()) {
    if (const auto missing = std::ranges::find(found, ""); missing != found.end()) {
      throw InputError(
          fmt::format("{} is not on the machine of rank {}.", checkpoint->string(), missing - found.begin()),
          "Only the first machine writes checkpoints. Copy it there, or use a folder that all share.");
    }
  }
  const RunState saved = RunState::read(*checkpoint);
  for (const auto& [name, value] : saved.identity.items()) {
    if (const Json now = fresh.identity.value(name, Json()); now != value) {
      throw InputError(
          fmt::format("{} is of a different job: its {} was {}, and is now {}.", checkpoint->string(), printable(name),
                      to_line(value), to_line(now)),
          name == "reference"
              ? "Keep the job's first model_name_or_path and ref_model_name_or_path: they are its reference."
              : "Resume with the options and the data that it had. To start a new job from its weights, "
                "name it as --model_name_or_path.");
    }
  }
  if (saved.rows_per_step != fresh.rows_per_step) {
    console.warn(fmt::format("the checkpoint's global batch of {} is kept; these options would give {}.",
                             counted(saved.rows_per_step, "row"), fresh.rows_per_step));
  }
  return {saved, checkpoint};
}

}  // namespace burnish
