#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "core/error.h"
#include "core/os/signals.h"
#include "core/strings.h"
#include "export/gguf/adapter_file.h"
#include "export/gguf/vocabulary.h"
#include "export/modelfile.h"
#include "export/read_back.h"
#include "report/progress.h"
#include "train/model_options.h"
#include "train/output/model_record.h"
#include "train/output/own_files.h"

namespace burnish {
namespace {

/// Writes a model, or an adapter, as a file for llama.cpp and Ollama.
class Export final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  [[nodiscard]] const gguf::FileType& file_type() const;
  void check_free(const Path& path) const;

  ModelOptions model_;
  FormatOptions format_;
  Quantization base_quantization_;
  CheckOptions check_;
  std::string file_format_ = "gguf";
  std::string quantization_;
  std::string output_;
  bool adapter_only_ = false;
  bool overwrites_ = false;
  bool allows_mismatch_ = false;
};

void Export::declare(OptionTable& table) {
  table.section("Model");
  model_.declare(table);
  base_quantization_.declare(table);
  format_.declare(table);
  check_.declare(table);
  table.section("Output");
  table.option("output", output_, "The file to write. A model's Modelfile for Ollama goes beside it.");
  table.option("format", file_format_, "The format of that file.").one_of({"gguf"});
  std::vector<std::string> names;
  for (const gguf::FileType& type : gguf::file_types()) names.emplace_back(type.name);
  table.option("quantization", quantization_, "The type of its weights. Unless set, q8_0, or f16 for an adapter alone.")
      .one_of(names);
  table.option("adapter_only", adapter_only_, "Write the adapter without its base, for llama.cpp's --lora.");
  table.option("overwrite", overwrites_, "Replace files that are in the way.");
  table.option("allow_tokenizer_mismatch", allows_mismatch_,
               "Only warn of a tokenizer with which llama.cpp splits some texts differently.");
}

const gguf::FileType& Export::file_type() const {
  const std::string name = !quantization_.empty() ? quantization_ : adapter_only_ ? "f16" : "q8_0";
  const gguf::FileType& type = *std::ranges::find(gguf::file_types(), name, &gguf::FileType::name);
  if (!adapter_only_ || gguf::block_size(type.usual).values == 1) return type;
  throw InputError(fmt::format("quantization is {}, but an adapter alone is not written in blocks.", name),
                   "Pass f16 or bf16, and quantise its base.");
}

void Export::check_free(const Path& path) const {
  const std::filesystem::file_status status = symlink_status(path);
  if (!exists(status)) return;
  if (!path.has_filename() || !is_regular_file(path))
    throw InputError(fmt::format("{}: is no plain file.", path.string()),
                     "Pass --output with a name such as model.gguf.");
  if (is_model_file(path.filename()))
    throw InputError(fmt::format("{}: is a file of a model, which an export never replaces.", path.string()),
                     "Pass --output with a name such as model.gguf.");
  if (overwrites_) return;
  throw InputError(fmt::format("{}: exists already.", path.string()), "Name another --output, or pass --overwrite.");
}

void Export::run(const Invocation& call) {
  const Path path = output_;
  if (!path.has_filename())
    throw InputError(path.empty() ? "no output file is named." : fmt::format("output is {}, a folder.", output_),
                     "Pass --output with a name such as model.gguf.");
  const Path modelfile_path =
      Path(path).replace_extension(path.extension() == ".gguf" ? ".Modelfile" : path.extension().concat(".Modelfile"));
  const gguf::FileType& type = file_type();
  check_free(path);
  if (!adapter_only_) check_free(modelfile_path);
  if (adapter_only_) call.warn_without_effect({"allow_tokenizer_mismatch"}, "an adapter's file has no tokenizer");

  const ModelFiles files = find_model(model_, true, show_downloads(call.console));
  if (adapter_only_ && !files.adapter)
    throw InputError("adapter_only is set, but the model has no adapter.", "Pass --adapter_name_or_path.");
  if (adapter_only_ && !files.rope_scaling.is_null()) {
    throw InputError("the model has rope_scaling, which an adapter's file cannot hold.",
                     "Leave adapter_only out, to write the whole model.");
  }
  const ModelSpec model_spec(files, nullptr);
  refuse_trained_towers(model_spec);
  use_as_trained(files, call, [&](OptionTable& table) { format_.declare(table); });
  const Quantization base_quantization = settle_quantization(base_quantization_, model_spec, call);
  MergedWeights weights(model_spec, at::kFloat, base_quantization);
  const DecoderConfig& config = weights.config();
  const gguf::Architecture& architecture = gguf::architecture_of(config);
  const gguf::Hyperparameters hyperparameters = gguf::hyperparameters(config, architecture, call.warner());
  const std::vector<gguf::MappedTensor> tensors = gguf::map_tensors(config, model_spec.model.tensors, architecture);

  gguf::Metadata metadata = {{"general.name", path.stem().string()}};
  std::string modelfile;
  if (!adapter_only_) {
    const Formatter formatter(files.tokenizer, format_);
    // A template that cannot be read would otherwise be left out in silence.
    if (formatter.has_chat_template()) static_cast<void>(formatter.chats());
    const std::vector<TokenId> stops = model_spec.stop_tokens(formatter.stop_tokens());
    metadata =
        gguf::vocabulary_metadata(formatter, {config.vocabulary, stops, path.stem(), allows_mismatch_}, call.warner());
    modelfile = ollama_modelfile(path.filename(), formatter, stops, call.warner());
    if (!model_spec.weights.towers().empty())
      call.console.note("The file has the language model alone, without its towers or multi-token heads.");
  } else {
    call.console.note("llama.cpp takes the chat template and the stop tokens from the base's file.");
  }
  metadata["general.architecture"] = std::string(architecture.name);
  const std::vector<Example> sample = check_.sample(model_spec, format_, call);

  if (path.has_parent_path()) make_folder(path.parent_path());
  // A signal would end the process with gigabytes left under a hidden name.
  hush_stop_notice();
  const DeferredSignals signals;
  const auto stop_if_asked = [&] {
    if (const auto signal = signals.pending()) throw Interrupted(*signal, "stopped, and wrote nothing.", "");
  };
  AtomicFile file(path);
  const std::vector<gguf::TensorEntry> entries =
      adapter_only_ ? gguf::write_adapter(file, metadata, tensors, weights, type.usual)
                    : gguf::write_model(file, metadata, hyperparameters, tensors, weights, type, stop_if_asked);
  // It is read back before it gets its name, so a file that fails is never seen.
  const gguf::Reader written(partial_name(path));
  std::optional<Fidelity> fidelity;
  if (!sample.empty()) {
    const auto read = adapter_only_ ? gguf::read_adapted_tensor : gguf::read_model_tensor;
    const auto tensor = [&](const std::string& name) {
      stop_if_asked();
      return read(written, tensors, weights, name);
    };
    fidelity = measure_fidelity(weights, base_quantization, tensor, sample);
  }
  stop_if_asked();
  if (!adapter_only_) write_file(modelfile_path, modelfile);
  file.commit();

  const auto bytes = static_cast<int64_t>(file_size(path));
  call.console.note(fmt::format("Wrote {} in {}, with {} in {:.1f} MiB{}.", path.string(), type.name,
                                counted(std::ssize(entries), "tensor"), static_cast<double>(bytes) / (1 << 20),
                                adapter_only_ ? "" : ", and " + modelfile_path.string()));
  if (fidelity)
    fidelity->show(call.console, "Pick a quantization with more bits, or keep the adapter apart with --adapter_only.");
  if (!call.json) return;
  Json types = Json::object();
  for (const gguf::TensorEntry& entry : entries) {
    const std::string name(gguf::name_of(entry.type));
    types[name] = types.value(name, 0) + 1;
  }
  call.console.result(to_line({{"output", path.string()},
                               {"modelfile", adapter_only_ ? Json() : Json(modelfile_path.string())},
                               {"format", file_format_},
                               {"architecture", architecture.name},
                               {"quantization", type.name},
                               {"bytes", bytes},
                               {"tensor_types", types},
                               {"check", fidelity ? fidelity->json() : Json()}}));
}

}  // namespace

std::unique_ptr<Command> make_export() { return std::make_unique<Export>(); }

}  // namespace burnish
