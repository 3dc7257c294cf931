#include "train/output/model_record.h"

#include <algorithm>
#include <array>
#include <span>

#include <fmt/format.h>

#include "core/error.h"
#include "core/random.h"
#include "core/strings.h"
#include "io/formats/tensor_files.h"
#include "report/run_record.h"
#include "text/named_template.h"
#include "train/checkpoints/checkpoint.h"

namespace burnish {
namespace {

constexpr int64_t record_version = 1;
constexpr std::array prompt_names = {"template",        "tool_format",       "default_system",
                                     "enable_thinking", "preserve_thinking", "chat_template_kwargs"};
constexpr std::array quantization_names = {"load_in_4bit", "bnb_4bit_quant_type", "use_bnb_nested_quant",
                                           "load_in_8bit"};

/// A template from a file is saved as the result's own, and a record must not make a command read other files.
void keep_only_named_template(Json& options) {
  const std::vector<std::string> names = NamedTemplate::names();
  if (std::ranges::count(names, field<std::string>(options, "template", "")) > 0) return;
  options.erase("template");
  options.erase("tool_format");
  if (options.value("enable_thinking", Json()) == "by_row") options.erase("enable_thinking");
}

Json changed_among(std::span<const char* const> names, const OptionTable& table) {
  Json options = Json::object();
  for (const char* name : names) {
    if (const Option* option = table.find(name); option != nullptr && option->value != option->default_value)
      options[name] = option->value;
  }
  return options;
}

}  // namespace

std::optional<ModelRecord> ModelRecord::of(const ModelFiles& model) {
  const Path folder = model.adapter.value_or(model.base);
  const Path path = folder / file_name;
  if (!exists(path)) {
    // A result from before there were records.
    const bool is_own = is_run_record(folder / run_record_name) || exists(folder / RunState::file_name);
    return is_own ? std::optional(ModelRecord{.scores_pad = true}) : std::nullopt;
  }
  const Json json = read_json_object(path);
  try {
    if (field<int64_t>(json, "format_version") > record_version)
      throw InputError("a newer Burnish wrote it.", "Use that release.");
    const auto object = [&](const char* key) { return member(json, key).is_object() ? json[key] : Json::object(); };
    return ModelRecord{
        field<std::string>(json, "base_fingerprint", ""),
        has(json, "trained_on_chats") ? std::optional(field<bool>(json, "trained_on_chats")) : std::nullopt,
        field(json, "scores_pad", false),
        object("prompt_options"),
        object("quantization_options"),
        member(json, "rope_scaling")};
  } catch (const InputError& error) {
    throw error.at(path.string());
  }
}

std::string ModelRecord::text() const {
  const Json json = {{"format_version", record_version},
                     {"base_fingerprint", base_fingerprint.empty() ? Json() : Json(base_fingerprint)},
                     {"trained_on_chats", trained_on_chats ? Json(*trained_on_chats) : Json()},
                     {"scores_pad", scores_pad},
                     {"prompt_options", prompt_options},
                     {"quantization_options", quantization_options},
                     {"rope_scaling", rope_scaling}};
  return to_line(json) + "\n";
}

void ModelRecord::keep_options(const OptionTable& job) {
  prompt_options = changed_among(prompt_names, job);
  keep_only_named_template(prompt_options);
  quantization_options = changed_among(quantization_names, job);
  if (!quantization_options.contains("load_in_4bit") && !quantization_options.contains("load_in_8bit"))
    quantization_options.clear();
}

std::optional<ModelRecord> use_as_trained(const ModelFiles& model, const Invocation& call,
                                          const std::function<void(OptionTable&)>& declare) {
  std::optional<ModelRecord> record = ModelRecord::of(model);
  if (!record) return record;
  const OptionTable& given = call.table;
  OptionTable target;
  declare(target);
  Json wanted = record->prompt_options;
  if (given.given("template") || given.given("chat_template_path") || given.given("chat_template"))
    wanted.erase("template");
  keep_only_named_template(wanted);
  if (!given.given("load_in_4bit") && !given.given("load_in_8bit")) wanted.update(record->quantization_options);
  std::string said;
  for (const auto names : {std::span<const char* const>(prompt_names), {quantization_names}}) {
    for (const char* name : names) {
      if (!has(wanted, name) || target.find(name) == nullptr || given.given(name)) continue;
      const auto value = field<std::string>(wanted, name);
      target.apply({.name = name, .values = {value}, .place = ModelRecord::file_name});
      said += fmt::format("{}{} {}", said.empty() ? "" : ", ", name, in_quotes(value));
    }
  }
  if (!said.empty()) {
    call.console.note(
        fmt::format("As in the training of {}: {}.", model.adapter ? model.adapter->string() : model.base_name, said));
  }
  return record;
}

std::string fingerprint_base(const Path& folder) {
  const TensorFiles files(folder, model_stem);
  RandomKey key(0);
  for (const auto& [name, tensor] : files.tensors()) {
    std::string piece(std::min<int64_t>(tensor.info.bytes(), 256), ' ');
    for (const int64_t offset : {int64_t{0}, tensor.info.bytes() - std::ssize(piece)}) {
      tensor.read(offset, std::as_writable_bytes(std::span(piece)));
      key = key.with(piece);
    }
  }
  return fmt::format("{:016x}", key.bits());
}

std::optional<int32_t> skipped_pad(const ModelFiles& model, bool saves_config) {
  const Path path = model.base / "config.json";
  const Json config = exists(path) ? read_json_object(path) : Json::object();
  const bool has_head = to_line(member(config, "architectures")).find("SequenceClassification") != std::string::npos;
  const std::optional<ModelRecord> record = ModelRecord::of(model);
  const bool goes_on =
      has_head || (model.adapter && to_line(read_json_object(*model.adapter / adapter_config_name)).find("SEQ_CLS") !=
                                        std::string::npos);
  if (model.has_foreign_value_head && !goes_on) return std::nullopt;
  if ((saves_config && !has_head) || (goes_on && record && record->scores_pad)) return std::nullopt;
  return pad_token_in(config);
}

}  // namespace burnish
