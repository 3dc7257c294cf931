#include "train/checkpoints/resume.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "train/agreement.h"
#include "train/checkpoints/checkpoint_sums.h"
#include "train/output/model_record.h"

namespace burnish {
namespace {

constexpr const char* config_key = "model's config";

constexpr const char* freeze_key = "choice of layers to train";

constexpr const char* first_weights_key = "base model";

/// A checkpoint stands for the model that its own job started from, so that a resume may name it as the model.
std::string first_weights_of(const ModelSpec& model_spec) {
  if (!exists(model_spec.files.base / RunState::file_name)) return model_spec.trained_fingerprint();
  const Json identity = read_json_object(model_spec.files.base / RunState::file_name).value("identity", Json());
  return field<std::string>(identity, first_weights_key, model_spec.trained_fingerprint());
}

Json identity_of_job(const Json& method, const TrainingOptions& options, const ModelSpec& model_spec,
                     const Dataset& rows) {
  Json identity = {{"method", method.at("method")},
                   {config_key, model_spec.config_fingerprint()},
                   {"tokenised rows", rows.fingerprint()},
                   {"seed", options.seed},
                   {"data_seed", options.data_seed.value_or(options.seed)},
                   {"train_sampling_strategy", options.steps.shuffled ? "random" : "sequential"},
                   {"dataloader_drop_last", options.steps.drop_last},
                   {"optim", options.optimizer.name()},
                   {"dtype", dtype_name(options.runtime.dtype())},
                   {"quantisation", options.runtime.quantization.name()},
                   {"use_peft", model_spec.tuning.lora.has_value()}};
  identity.update(method);
  if (const auto& [layers, modules, extra_modules] = options.tuning.freeze; layers) {
    identity.update(
        {{freeze_key, {*layers, modules, extra_modules}}, {first_weights_key, model_spec.frozen_fingerprint()}});
  }
  if (const auto& lora = model_spec.tuning.lora) {
    identity[first_weights_key] = model_spec.frozen_fingerprint();
    for (const char* key : {"r", "lora_alpha", "use_rslora", "target_modules", "modules_to_save"}) {
      identity[fmt::format("adapter's {}", key)] = lora->json().value(key, Json());
    }
    if (lora->is_decomposed()) identity["use_dora"] = true;
    if (lora->pissa_rounds()) identity[LoraConfig::start_key] = lora->json()[LoraConfig::start_key];
  }
  identity.emplace(first_weights_key, first_weights_of(model_spec));
  return identity;
}

/// Something that a resume has changed, under the name that users know.
struct Change {
  std::string name;
  Json was;
  Json now;
};

/// The config's fingerprint covers its RoPE scaling, but cannot name it. A checkpoint has the scaling in its config or,
/// for an adapter, in its record.
std::optional<Change> change_of_rope_scaling(const Path& checkpoint, const ModelSpec& model_spec) {
  const auto scaling_in = [](const Json& config) -> Json {
    return member(has(config, "text_config") ? config["text_config"] : config, "rope_scaling");
  };
  Change change{"rope_scaling"};
  if (const Path config = checkpoint / "config.json"; exists(config)) {
    change.was = scaling_in(read_json_object(config));
    change.now = scaling_in(config_to_save(model_spec.config, ""));
  } else {
    change.was = ModelRecord::of({.base = checkpoint}).value_or(ModelRecord()).rope_scaling;
    change.now = model_spec.files.rope_scaling;
  }
  return change.was != change.now ? std::optional(change) : std::nullopt;
}

/// The path that resume_from_checkpoint names, if it is no truth value.
std::optional<Path> named_checkpoint(const TrainingOptions& options) {
  return options.resume && !as_boolean(*options.resume) ? std::optional<Path>(*options.resume) : std::nullopt;
}

/// The names of the job's own checkpoints, the newest first, if it is to go on from one. Only the leading rank knows.
std::vector<std::string> own_checkpoints(const TrainingOptions& options) {
  std::vector<std::string> names;
  if (!options.output.is_restart() && (!options.resume || as_boolean(*options.resume) != true)) return names;
  // An earlier job's may have been kept beside them, with higher numbers.
  std::multimap<std::time_t, std::string> by_start;
  for (const Path& path : list_checkpoints(options.output.folder)) {
    try {
      by_start.emplace(RunState::read(path).started, path.filename());
    } catch (const InputError&) {
      by_start.emplace(by_start.empty() ? 0 : by_start.rbegin()->first, path.filename());
    }
  }
  for (const auto& [started, name] : by_start) names.insert(names.begin(), name);
  return names;
}

void require_on_all_machines(const Path& checkpoint, const Group& ranks) {
  const std::vector<std::string> found = ranks.all_gather_text(exists(checkpoint) ? "found" : "");
  const auto missing = std::ranges::find(found, "");
  if (found[0].empty() || missing == found.end()) return;
  throw InputError(fmt::format("{} is not on the machine of rank {}.", checkpoint.string(), missing - found.begin()),
                   "Copy it there from the first machine, or use a folder that all share.");
}

/// Throws InputError, on every rank, unless the checkpoint is whole.
Start open_checkpoint(const Path& checkpoint, const Group& ranks, bool is_shared) {
  std::optional<RunState> state;
  std::optional<InputError> fault;
  try {
    state = RunState::read(checkpoint);
  } catch (const LaterFormat&) {
    throw;
  } catch (const InputError& error) {
    fault = error;
  }
  if (!ranks.all_agree(!fault)) {
    throw fault.value_or(
        InputError(fmt::format("{} is damaged on another machine.", checkpoint.string()), "Copy it there again."));
  }
  if (const auto damage = find_damage(checkpoint, ranks, is_shared)) {
    throw InputError(*damage, "Copy the checkpoint again, or resume from another.");
  }
  return {*state, checkpoint};
}

std::optional<Start> checkpoint_to_resume(const TrainingOptions& options, const Group& ranks, const Recorder& recorder,
                                          Console& console) {
  std::optional<InputError> newest_fault;
  for (const Json& name : from_leader(ranks, [&] { return Json(own_checkpoints(options)); })) {
    const Path checkpoint = recorder.path() / name.get<std::string>();
    require_on_all_machines(checkpoint, ranks);
    try {
      Start start = open_checkpoint(checkpoint, ranks, recorder.is_shared());
      if (newest_fault)
        console.warn(fmt::format("{}\nThe last whole checkpoint is {}.", newest_fault->problem(), checkpoint.string()));
      return start;
    } catch (const LaterFormat&) {
      throw;
    } catch (const InputError& error) {
      if (!newest_fault) newest_fault = error;
    }
  }
  if (newest_fault) throw InputError(*newest_fault);
  if (const std::optional<Path> named = named_checkpoint(options)) {
    require_on_all_machines(*named, ranks);
    return open_checkpoint(*named, ranks, recorder.is_shared());
  }
  if (options.resume && as_boolean(*options.resume) == true) {
    console.warn(
        fmt::format("{} has no checkpoint to resume, so the job starts at its beginning.", recorder.path().string()));
  }
  return std::nullopt;
}

}  // namespace

Origin find_origin(const TrainingOptions& options, const Group& ranks) {
  const Json found = from_leader(ranks, [&]() -> Json {
    std::vector<Path> checkpoints;
    for (const std::string& name : own_checkpoints(options)) checkpoints.push_back(Path(options.output.folder) / name);
    if (const std::optional<Path> named = named_checkpoint(options)) checkpoints.push_back(*named);
    for (const Path& checkpoint : checkpoints) {
      try {
        const RunState state = RunState::read(checkpoint);
        return {{"started", state.started},
                {"checkpoint", checkpoint.string()},
                {"version", state.first_format_version},
                {"bf16", state.multiplies_in_bf16}};
      } catch (const InputError&) {
        continue;  // `find_start` says what is wrong with it.
      }
    }
    return {{"started", options.format.now}};
  });
  if (!found.contains("checkpoint")) return {found["started"].get<std::time_t>()};
  const Path checkpoint = found["checkpoint"].get<std::string>();
  require_on_all_machines(checkpoint, ranks);
  return {found["started"].get<std::time_t>(), checkpoint, found["version"] == 2, found["bf16"].get<bool>()};
}

void keep_arithmetic(const Origin& origin, RuntimeOptions& runtime) {
  if (!origin.checkpoint || runtime.arithmetic() != Arithmetic::cpu) return;
  const DType was = origin.multiplies_in_bf16 ? at::kBFloat16 : at::kFloat;
  const bool is_named = runtime.named_matmul_dtype || runtime.named_dtype == at::kFloat;
  if (is_named && runtime.multiplies_in_bf16() != origin.multiplies_in_bf16) {
    throw InputError(fmt::format("{} was trained with products in {}, and a resume keeps that.",
                                 origin.checkpoint->string(), dtype_name(was)),
                     fmt::format("Leave out the option that changes it, or pass --matmul_dtype {}. To start a new job "
                                 "from its weights, name it as --model_name_or_path.",
                                 dtype_name(was)));
  }
  runtime.named_matmul_dtype = was;
}

Start find_start(const Job& job, const Ranks& ranks, const Recorder& recorder) {
  const TrainingOptions& options = job.options;
  Console& console = job.call.console;
  const RunState fresh{.rows_per_step = options.steps.rows_per_step() * ranks.replicas(),
                       .identity = identity_of_job(job.identity(), options, job.model_spec, job.data.train),
                       .multiplies_in_bf16 = options.runtime.multiplies_in_bf16()};
  std::optional<Start> start = checkpoint_to_resume(options, ranks.all, recorder, console);
  if (!start) return {.state = fresh};

  auto& [saved, checkpoint] = *start;
  Json identity = saved.identity;
  // A job has these only if it uses them.
  for (const char* key : {freeze_key, "sync_ref_model", "use_dora", LoraConfig::start_key})
    identity.emplace(key, nullptr);
  for (const auto& [name, value] : identity.items()) {
    if (const Json now = fresh.identity.value(name, Json()); now != value) {
      Change change{name, value, now};
      if (name == config_key) change = change_of_rope_scaling(*checkpoint, job.model_spec).value_or(change);
      throw InputError(
          fmt::format("{} is of a different job: its {} was {}, and is now {}.", checkpoint->string(),
                      printable(change.name), to_line(change.was), to_line(change.now)),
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
  if (saved.multiplies_in_bf16 && !fresh.multiplies_in_bf16 && options.runtime.activation_dtype() == at::kFloat)
    console.warn("the checkpoint's products were in bfloat16, but this device and these kernels multiply in float32.");
  saved.multiplies_in_bf16 = fresh.multiplies_in_bf16;
  return *start;
}

void restore_method(Method& method, const Path& checkpoint) {
  if (method.state().is_null()) return;
  const Path path = checkpoint / method_state_name;
  const Json saved = read_json_object(path);
  try {
    method.restore(saved);
  } catch (const Json::exception&) {
    throw InputError(fmt::format("{}: is damaged.", path.string()), "Resume from another checkpoint.");
  }
}

}  // namespace burnish
