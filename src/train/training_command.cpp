#include "train/training_command.h"

#include <fmt/format.h>

#include "engine/devices.h"
#include "report/metrics_log.h"
#include "report/progress.h"
#include "train/driven/open_loop.h"
#include "train/evaluation.h"
#include "train/output/model_record.h"
#include "train/planning/planning.h"
#include "train/token_training.h"
#include "train/trainer.h"

namespace burnish {
namespace {

void show_metrics(const Metrics& metrics, const Invocation& call) {
  if (call.json) return call.console.result(to_line(to_json(metrics)));
  for (const auto& [name, value] : metrics) call.console.result(fmt::format("{:<26}{:>12.6g}", name, value));
}

}  // namespace

void TrainingCommand::declare(OptionTable& table) {
  options_.schedule.learning_rate = traits_.learning_rate;
  options_.tuning.disable_dropout = traits_.disable_dropout;
  options_.steps.takes_batch_size = !traits_.has_own_batch_size;
  options_.tuning.frozen = mode_ == Mode::evaluate;
  options_.declare(table, [&] { method_->declare(table); });
  if (traits_.head == Head::tokens) task_->declare(table);
  if (mode_ == Mode::plan) {
    std::vector<std::string> names;
    for (const GpuModel& model : GpuModel::all()) names.emplace_back(model.name);
    table.section("Plan");
    table.option("gpu", planned_gpu_, "Plan for this GPU, whether or not it is here.").one_of(names);
  }
  if (table.find("label_smoothing_factor") == nullptr)
    table.refuse("label_smoothing_factor", {"0"}, "Only sft smooths its targets. dpo has label_smoothing.");
  if (traits_.head == Head::tokens) {
    table.refuse("lora_task_type", {"CAUSAL_LM", "SEQ_2_SEQ_LM"}, "This command trains a language model.");
  } else {
    table.refuse("lora_task_type", {"SEQ_CLS", "CAUSAL_LM"}, "The adapter is saved as SEQ_CLS, with its head.");
  }
}

PlanAssumptions TrainingCommand::assume_device() {
  RuntimeOptions& runtime = options_.runtime;
  if (!planned_gpu_.empty() && runtime.device_name == "auto") runtime.device_name = "cuda";
  if (!runtime.device().is_cuda()) {
    if (planned_gpu_.empty()) return {};
    throw InputError(fmt::format("gpu is {}, but device is {}.", planned_gpu_, runtime.device_name),
                     "Leave one of them out.");
  }
  const GpuModel model =
      planned_gpu_.empty()
          ? GpuModel::first_here().value_or(GpuModel::usual(options_.placement.device_memory.value_or(0)))
          : *std::ranges::find(GpuModel::all(), planned_gpu_, &GpuModel::name);
  runtime.capability = model.capability;
  runtime.check();
  check_dtype(runtime);
  return {model};
}

Splits TrainingCommand::assume_data(const DecoderConfig& config, PlanAssumptions& assumed, Console& console) const {
  const auto [splits, length] = method_->row_source();
  if (splits.names_rows()) {
    console.warn("the model has no tokenizer, so the data is not read.\nName one with --tokenizer_name_or_path.");
  }
  assumed.has_rows = false;
  return {placeholder_rows(traits_.rows, traits_.is_online, length.value_or(config.max_positions), config)};
}

void TrainingCommand::check_model(const ModelFiles& files) const {
  if (!decoder_start_in(files.base) || traits_.takes_encoder) return;
  throw InputError(fmt::format("{} is an encoder-decoder, which this method cannot train.", files.base_name),
                   "Use it with sft, ppo, grpo, rloo or distill.");
}

Formatter TrainingCommand::formatter_for(const ModelFiles& files, const Origin& origin) {
  FormatOptions& format = options_.format;
  const bool trains = mode_ != Mode::evaluate;
  format.now = origin.started;
  format.decoder_start = decoder_start_in(files.base);
  format.adds_tokens = trains && !format.decoder_start && !origin.is_version_2;
  if (traits_.head == Head::score && !origin.is_version_2)
    format.skipped_pad = skipped_pad(files, trains && !files.adapter && !options_.tuning.use_peft);
  return {files.tokenizer, format};
}

ModelSpec TrainingCommand::fit_vocabulary(ModelSpec model_spec, const Formatter& formatter, const Splits& data,
                                          const Origin& origin, Console& console) {
  const auto rebuild = [&](ModelFiles files) {
    model_spec = ModelSpec(std::move(files), &options_.tuning, traits_.head);
  };
  if (const std::vector<TokenId> added = formatter.new_tokens(); !added.empty()) {
    console.note(
        fmt::format("The vocabulary gains {}.", list_tokens({added.begin(), added.end()}, formatter.tokenizer())));
    model_spec.files.least_vocabulary = formatter.tokenizer().size();
    rebuild(model_spec.files);
  }
  check_rows_fit(data, model_spec.config);
  std::vector<int64_t>& tokens = options_.tuning.tokens;
  if (mode_ != Mode::evaluate)
    tokens =
        origin.checkpoint ? tokens_trained_in(*origin.checkpoint) : tokens_to_train(model_spec, formatter, data.train);
  // Tokens that the job adds join those that it names.
  if (std::vector<double>& named = options_.tuning.lora.tokens; !named.empty()) {
    for (const int64_t token : tokens) {
      if (std::ranges::count(named, token) == 0) named.push_back(static_cast<double>(token));
    }
  }
  if (!tokens.empty()) rebuild(model_spec.files);
  if (model_spec.tuning.has_new_token_rows && options_.tuning.lora.tokens.empty()) {
    console.note(fmt::format("The model has not learnt {}, so the adapter trains their rows too.",
                             list_tokens(tokens, formatter.tokenizer())));
  }
  return model_spec;
}

void TrainingCommand::scale_rope(ModelFiles& files, const Invocation& call) const {
  if (files.rope_scaling.is_null()) return;
  const std::string& given = options_.model.rope_scaling;
  const bool names_kind = !given.empty() && given != "none" && given != "null" && !given.starts_with('{');
  const std::optional<int64_t> length = traits_.is_online ? std::nullopt : method_->row_source().length;
  if (names_kind && length && !stretch_rope(files, given, *length))
    call.warn_without_effect({"rope_scaling"}, "the model has positions enough for max_length");
  if (!files.rope_scaling.is_object()) return;
  call.console.note(fmt::format("RoPE is scaled as {}.", to_line(files.rope_scaling)));
  if (mode_ == Mode::train && (files.adapter || options_.tuning.use_peft)) {
    call.console.warn(
        "an adapter has no config, so PEFT will not know of its rope_scaling.\nSet that in the base model's config "
        "there, or use the result of `burnish merge`.");
  }
}

/// A later stage may well be meant for the dense base, so a job that trains is only told.
void TrainingCommand::quantize_as_trained(const ModelFiles& files, const Invocation& call) {
  if (mode_ == Mode::evaluate) {
    use_as_trained(files, call, [&](OptionTable& table) { options_.runtime.quantization.declare(table); });
    return;
  }
  const std::optional<ModelRecord> record = ModelRecord::of(files);
  if (!record || call.table.given("load_in_4bit") || call.table.given("load_in_8bit")) return;
  for (const char* option : {"load_in_4bit", "load_in_8bit"}) {
    if (!record->quantization_options.contains(option)) continue;
    call.console.warn(
        fmt::format("the adapter was trained with {0}, but this job does not quantise its base.\n"
                    "Pass --{0} to go on in the same way.",
                    option));
  }
}

Splits TrainingCommand::read_rows(const Formatter& formatter, Console& console) const {
  const bool evaluates = has_task_ ? !task_->has_own_rows() : options_.wants_evaluation();
  const Need need = mode_ == Mode::evaluate ? Need::evaluation
                    : mode_ == Mode::plan   ? Need::lengths
                    : evaluates             ? Need::both
                                            : Need::training;
  Splits data = method_->load_data(formatter, request_on(console, data_seed(), need));
  show_notes(data.train, console);
  if (data.eval) show_notes(*data.eval, console, " (evaluation)");
  return data;
}

void TrainingCommand::run(const Invocation& call) {
  Console& console = call.console;
  method_->load_code(call);
  if (mode_ == Mode::inspect) {
    const ModelFiles files = find_model(options_.model, false, show_downloads(console));
    check_model(files);
    const Formatter formatter = formatter_for(files, {options_.format.now});
    return show_rows(read_rows(formatter, console).train, traits_.rows, formatter.tokenizer(), call);
  }

  options_.runtime.check();
  method_->check(call, options_);
  const bool is_open_loop = call.driver_does(Driver::Role::leads);
  if (is_open_loop) settle_open_loop(call, options_);
  has_task_ = traits_.head == Head::tokens && task_->check(call);
  std::optional<PlanAssumptions> assumed;
  if (mode_ == Mode::plan) {
    assumed = assume_device();
  } else {
    start_device(options_.runtime, call);
  }
  ModelFiles files = find_model(options_.model, !assumed, show_downloads(console));
  check_model(files);
  scale_rope(files, call);
  options_.settle(call, files.adapter.has_value());
  ModelSpec model_spec(files, &options_.tuning, traits_.head);
  for (const std::string& note : model_spec.model.notes) console.warn(note);
  vet_for_model(options_.runtime, model_spec.config, call.world.all(), call.warner());
  quantize_as_trained(files, call);
  options_.runtime.quantization = settle_quantization(options_.runtime.quantization, model_spec, call);
  const bool reads_rows = !assumed || (method_->row_source().splits.names_rows() && holds_tokenizer(files.tokenizer));
  const Origin origin = mode_ == Mode::train ? find_origin(options_, call.world.all()) : Origin{options_.format.now};
  keep_arithmetic(origin, options_.runtime);
  if (!assumed) note_arithmetic(options_.runtime, call);
  const Formatter formatter = reads_rows ? formatter_for(files, origin) : Formatter();
  const Splits data = is_open_loop ? Splits()
                      : reads_rows ? read_rows(formatter, console)
                                   : assume_data(model_spec.config, *assumed, console);
  if (mode_ == Mode::train && !is_open_loop && !data.eval)
    call.warn_without_effect({"dataset_test_split"},
                             has_task_ ? "the task has rows of its own" : "eval_strategy is no");
  if (reads_rows) {
    model_spec = fit_vocabulary(std::move(model_spec), formatter, data, origin, console);
    warn_of_long_rows(mode_ == Mode::evaluate ? *data.eval : data.train, model_spec.config, console);
  } else {
    check_rows_fit(data, model_spec.config);
  }

  Job job{options_, std::move(model_spec), formatter, data,
          call,     traits_.is_online,     assumed,   local_inputs(method_->row_source().splits)};
  job.files.insert(job.files.end(), {options_.format.chat_template_path, options_.format.template_name});
  // It refers to the job, and so must not outlive it.
  const std::unique_ptr<Method> method = method_->clone();
  job.method_identity = method->prepare(job);
  if (has_task_ && reads_rows) task_->prepare(job, method_->row_source().splits, request_on(console, data_seed()));
  if (mode_ == Mode::plan) return show_plan(job, *method);
  if (mode_ == Mode::evaluate) return show_metrics(evaluate_job(*method, job), call);
  const Json summary = Trainer(*method, job).run();
  if (call.json) console.result(to_line(summary));
}

}  // namespace burnish
