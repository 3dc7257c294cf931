#include "engine/weights/merge.h"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "core/error.h"
#include "core/strings.h"
#include "data/examples/formatter.h"
#include "export/read_back.h"
#include "report/model_card.h"
#include "report/progress.h"
#include "train/model_options.h"
#include "train/output/model_record.h"
#include "train/output/output_folder.h"
#include "train/reference/reference_files.h"

namespace burnish {
namespace {

/// transformers would score a sequence before its closing pad tokens, and not where such a head was trained.
void drop_pad_that_ends_rows(ModelSpec& model_spec, Console& console) {
  Json& config = model_spec.config.json;
  if (!has(config, "pad_token_id")) return;
  const std::vector<TokenId> stops = model_spec.stop_tokens(Formatter(model_spec.files.tokenizer, {}).stop_tokens());
  if (std::ranges::count(stops, field<int64_t>(config, "pad_token_id")) == 0) return;
  config["pad_token_id"] = nullptr;
  console.warn(
      "the pad token also ends answers, and transformers would skip it when it scores them.\n"
      "So the saved config has no pad_token_id. For batches there, set it to an unused token.");
}

DType stored_dtype(const DecoderConfig& config) {
  const Json name = config.json.value(has(config.json, "dtype") ? "dtype" : "torch_dtype", Json());
  return name == "bfloat16" ? at::kBFloat16 : name == "float16" ? at::kHalf : at::kFloat;
}

/// The base's type, if rounding to it changes the weights or the sample's log-probs by at most a tenth of what the
/// adapter does. The first is quicker to tell. But an update is aimed and rounding is not, so many tunes pass only the
/// second.
DType dtype_that_keeps_tune(const ModelSpec& model_spec, const std::vector<Example>& sample, Console& console) {
  constexpr double most_rounding = 0.1;
  const DType stored = stored_dtype(model_spec.config);
  if (stored == at::kFloat) return stored;
  MergedWeights weights(model_spec, stored, {});
  if (rounding_share(weights, stored) <= most_rounding) return stored;
  if (!sample.empty()) {
    const auto rounded = [&](const std::string& name) {
      const ModelTensor& tensor = weights.tensor(name);
      return weights.merged(tensor).to(tensor.weight.spec().is_exact ? at::kFloat : stored).to(at::kFloat);
    };
    const Fidelity trial = measure_fidelity(weights, {}, rounded, sample);
    // Rounding takes small updates back to the base, which weakens the tune even where the distance is small.
    if (trial.tune && trial.error <= most_rounding * trial.tune->effect && !trial.tune->keeps_less_than(0.98))
      return stored;
  }
  console.note(
      fmt::format("The base's {0} could round away a part of the tune, so the result is in float32. "
                  "Pass --dtype {0} for half the size.",
                  dtype_name(stored)));
  return at::kFloat;
}

Fidelity check_saved(const MergedWeights& weights, const Quantization& quantization, const Path& folder,
                     const std::vector<Example>& sample) {
  const TensorFiles saved(folder, model_stem);
  const auto read = [&](const std::string& name) {
    const StoredTensor* tensor = saved.find(weights.model_spec().weights.saved_name(name));
    require(tensor != nullptr, "a merged model has every tensor");
    return read_tensor(*tensor).to(at::kFloat);
  };
  return measure_fidelity(weights, quantization, read, sample);
}

/// Folds an adapter into its base model, or saves a whole model in another type.
class Merge final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  ModelOptions model_;
  FormatOptions format_;
  Quantization quantization_;
  CheckOptions check_;
  OutputOptions output_{.folder = ""};
  std::string export_dir_;
  std::optional<DType> dtype_;
};

void Merge::declare(OptionTable& table) {
  table.section("Model");
  model_.declare(table);
  quantization_.declare(table);
  format_.declare(table);
  check_.declare(table);
  table.section("Output");
  output_.declare(table);
  table.option("export_dir", export_dir_,
               "LLaMA-Factory's name for output_dir. With it, dtype auto is always the base's type.");
  declare_dtype(
      table, dtype_,
      "The type of the merged weights. auto is the base's, or float32 where that would round away a part of the tune.");
}

void Merge::run(const Invocation& call) {
  const bool exports = !export_dir_.empty();
  if (!output_.folder.empty()) call.warn_without_effect({"export_dir"}, "output_dir is set");
  if (output_.folder.empty()) output_.folder = export_dir_;
  if (output_.folder.empty()) throw InputError("no output_dir is named.", "Pass --output_dir for the merged model.");
  if (output_.folder.ends_with(".gguf"))
    throw InputError("merge writes a folder of safetensors, and no GGUF file.", "Use `burnish export` for that.");
  const ModelFiles files = find_model(model_, true, show_downloads(call.console));
  ModelSpec model_spec(files, nullptr, std::nullopt);
  if (model_spec.tuning.head == Head::score && !skipped_pad(files, /*saves_config=*/false))
    drop_pad_that_ends_rows(model_spec, call.console);
  const Quantization quantization = settle_quantization(quantization_, model_spec, call);
  // Unless it is to change, the tokenizer is only copied, and so may be of any kind.
  std::optional<Formatter> formatter;
  if (!format_.names_template() && format_.special_tokens().empty() && format_.new_tokens().empty()) {
    call.warn_without_effect({"default_system", "enable_thinking", "preserve_thinking", "tool_format"},
                             "no template is named");
  } else {
    formatter.emplace(files.tokenizer, format_);
  }
  OutputFolder output(output_, {{files}, {format_.chat_template_path, format_.template_name, check_.data.source.name}});
  output.check({}, /*resumes=*/false);

  const std::vector<Example> sample = check_.sample(model_spec, format_, call);

  const AtomicFolder result(OutputFolder::result_path(output.path()));
  const Path& staging = result.staging();
  // Dequantised weights are no 16-bit numbers to begin with.
  const bool dequantized = quantization || model_spec.config.quantized;
  const DType dtype = dtype_        ? *dtype_
                      : exports     ? stored_dtype(model_spec.config)
                      : dequantized ? at::kFloat
                                    : dtype_that_keeps_tune(model_spec, sample, call.console);
  formatter ? formatter->save(staging) : save_tokenizer(files.tokenizer, staging, {});
  if (const Path record = files.adapter.value_or(files.base) / reference_record_name; exists(record)) {
    write_file(staging / reference_record_name, read_file(record));
  }
  if (std::optional<ModelRecord> record = ModelRecord::of(files)) {
    record->base_fingerprint.clear();
    record->rope_scaling = nullptr;
    record->quantization_options.clear();
    if (format_.names_template()) record->prompt_options.clear();
    write_file(staging / ModelRecord::file_name, record->text());
  }
  MergedWeights weights(model_spec, dtype, quantization);
  const MergeReport report = save_merged(weights, dtype, staging);
  if (formatter && model_spec.tuning.head == Head::tokens)
    model_spec.save_stop_tokens(staging, formatter->stop_tokens());
  std::optional<Fidelity> fidelity;
  if (!sample.empty()) fidelity = check_saved(weights, quantization, staging, sample);
  output.install_result(result);
  output.remove_logs();
  ModelCard{.name = std::filesystem::canonical(output.path()).filename(),
            .method = "merge",
            .base = files.base_name,
            .is_reward_model = model_spec.tuning.head == Head::score,
            .merged_adapter = files.adapter ? std::filesystem::canonical(*files.adapter).string() : "",
            .results = fidelity ? fidelity->json() : Json::object()}
      .write(output.path());
  const std::string saved = fmt::format("{} in {}", output.path().string(), dtype_name(dtype));
  call.console.note(files.adapter
                        ? fmt::format("Folded {} into the {} weights of {}, and saved {}.",
                                      counted(report.adapted_tensors, "low-rank update"),
                                      dequantized ? "dequantised" : "original", files.base_name, saved)
                        : fmt::format("{} has no adapter to fold in. Saved it as {}.", files.base_name, saved));
  if (fidelity) fidelity->show(call.console, "Pass --dtype float32.");
  if (report.untied) call.console.note("The adapter makes the embedding and the head differ, so they are untied.");
  if (call.json) {
    call.console.result(to_line({{"output_dir", output.path().string()},
                                 {"base_model", files.base_name},
                                 {"dequantized", dequantized},
                                 {"dtype", dtype_name(dtype)},
                                 {"check", fidelity ? fidelity->json() : Json()}}));
  }
}

}  // namespace

std::unique_ptr<Command> make_merge() { return std::make_unique<Merge>(); }

}  // namespace burnish
