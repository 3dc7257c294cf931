// The data sets, and how their rows become tokens.

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include <fmt/format.h>

#include "compat/axolotl/keys.h"
#include "core/strings.h"
#include "data/mixture.h"
#include "io/formats/json_keys.h"

namespace burnish::compat::axolotl {
namespace {

constexpr auto set_lists = std::to_array({"datasets", "pretraining_dataset", "test_datasets"});

/// Without the keys that are null, as Axolotl's examples have many.
std::vector<Json> entries_of(const Option& key) {
  std::vector<Json> entries;
  for (const std::string& item : items_of(key)) {
    const Json written = item.starts_with('{') ? parse_json(item, key.name) : Json{{"path", item}};
    Json& entry = entries.emplace_back(Json::object());
    for (const auto& [name, value] : written.items()) {
      if (!value.is_null()) entry[name] = value;
    }
  }
  return entries;
}

void find_rows(Json& entry, bool is_test) {
  std::error_code ignored;
  const auto path = field<std::string>(entry, "path");
  const bool is_file = std::filesystem::is_regular_file(path, ignored);
  // Axolotl has a local file named twice, and its one split named even where it holds the test rows.
  if (is_file && texts_at(entry, "data_files") == Words{path}) entry.erase("data_files");
  if (is_file && is_test && member(entry, "split") == "test") entry.erase("split");
  if (has(entry, "weight")) {
    const auto share = field<double>(entry, "weight");
    if (share <= 0 || share > 1) throw InputError(fmt::format("weight is {}, but must be a share of the rows.", share));
    if (share < 1) entry["num_samples"] = share;
  }
  for (const char* key : {"weight", "ds_type", "trust_remote_code", "preprocess_shards"}) entry.erase(key);
}

void check_type(const Json& entry, const std::string& method) {
  const Json& type = member(entry, "type");
  if (type.is_null()) return;
  const bool is_for_preferences = type.is_string() && type.get<std::string>().find('.') != npos;
  if (method == "grpo" || is_for_preferences == (method == "sft")) {
    throw InputError(fmt::format("type is {}, which is not for the method {}.", describe(type), method),
                     "Leave type out, and Burnish tells the rows' form from their columns.");
  }
}

Conversion sets_of(std::string option) {
  return [option = std::move(option)](Translator& to, const Option& key) {
    Words sets;
    for (Json& entry : entries_of(key)) {
      try {
        for (const char* name : {"chat_template", "chat_template_jinja"}) entry.erase(name);
        find_rows(entry, key.name == "test_datasets");
        if (key.name == "pretraining_dataset") entry.emplace("type", "pretrain");
        if (member(entry, "type") == "chat_template" && to.is_given("chat_template_kwargs"))
          entry["chat_template_kwargs"] = parse_json(to.read("chat_template_kwargs").value, "chat_template_kwargs");
        // Here a fault can still be named by its place in the file.
        static_cast<void>(source_of(entry, {}));
        check_type(entry, method_of(to));
      } catch (const InputError& error) {
        refuse_key(key, fmt::format("entry {} of {}: {}", sets.size() + 1, key.name, error.problem()), error.remedy());
      }
      sets.push_back(to_line(entry));
    }
    to.set(key, option, std::move(sets));
    if (key.name == "pretraining_dataset") to.imply("streaming", "true");
  };
}

/// What a job or one of its sets says of the template; empty for nothing.
std::string template_in(const std::string& name, const std::string& jinja) {
  return jinja.empty() || !is_among(name, {"", "jinja"}) ? name : jinja;
}

/// The sets' templates must be one, since the model is saved with one.
void set_template(Translator& to, const Option& key) {
  const std::string usual = template_in(key.value, to.read("chat_template_jinja").value);
  std::set<std::string> used;
  for (const char* list : set_lists) {
    for (const Json& entry : entries_of(to.peek(list))) {
      const std::string type = member(entry, "type").is_string() ? entry["type"] : "";
      const std::string own = template_in(field<std::string>(entry, "chat_template", ""),
                                          field<std::string>(entry, "chat_template_jinja", ""));
      if (type.starts_with("chatml.") || type.starts_with("llama3.")) {
        used.insert(type.substr(0, type.find('.')));
      } else if (type.find("chat_template") != npos) {
        used.insert(!own.empty() ? own : !usual.empty() ? usual : "tokenizer_default");
      }
    }
  }
  if (used.size() > 1) {
    refuse_key(to.peek("datasets"), "the sets have different chat templates, but a model is prompted with one.",
               "Name it once, in chat_template at the top of the file.");
  }
  const std::string chosen = used.empty() ? usual : *used.begin();
  if (chosen.empty() || chosen == "tokenizer_default") return;
  std::error_code ignored;
  const bool is_file = chosen.find('{') == npos && std::filesystem::is_regular_file(chosen, ignored);
  to.set(key, is_file ? "chat_template_path" : "chat_template", chosen);
}

/// As in Axolotl, a special token that the vocabulary lacks is added to it.
void set_special_tokens(Translator& to, const Option& key) {
  Words added;
  const auto name_token = [&](Translator& inner, const Option& token) {
    inner.set(token, token.name, token.value);
    added.push_back(token.value);
  };
  const auto add_tokens = [&](Translator&, const Option& tokens) {
    std::ranges::copy(items_of(tokens), std::back_inserter(added));
  };
  nested({convert("bos_token eos_token pad_token unk_token", "", name_token),
          convert("additional_special_tokens", Words(), add_tokens).verbatim()})(to, key);
  to.set(key, "add_special_tokens", std::move(added));
}

void add_plain_tokens(Translator& to, const Option& key) {
  const Words tokens = items_of(key);
  if (tokens.size() == 1 && tokens[0].starts_with('{') && Json::parse(tokens[0], nullptr, false).is_object())
    refuse_key(key, "tokens is a mapping, but must be a list.", "Name bos_token and the like in special_tokens.");
  to.set(key, "add_tokens", tokens);
}

void limit_rows(Translator& to, const Option& length) {
  const std::string method = method_of(to);
  if (method == "grpo") return to.set(length, "max_prompt_length", length.value);
  to.set(length, "max_length", length.value);
  const Option& strategy = to.read("excess_length_strategy");
  to.set(strategy, "truncation_mode",
         strategy.value == "drop" ? "drop"
         : method == "reward"     ? "balanced"
                                  : "keep_start");
}

void pack_rows(Translator& to, const Option& key) {
  if (key.value != "true") return;
  if (method_of(to) != "sft")
    refuse_key(key, "sample_packing is only for supervised tuning.", "Remove it. Batches have no padding anyway.");
  to.set(key, "packing", "true");
  to.imply("packing_strategy", "ffd");
  if (const Option& eval = to.read("eval_sample_packing"); !eval.value.empty())
    to.set(eval, "eval_packing", eval.value);
}

}  // namespace

bool has_evaluation_rows(const Translator& to) {
  return to.is_given("test_datasets") || !same_value(to.peek("val_set_size").value, "0") ||
         !to.job_value("eval_dataset_name").empty() || !same_value(to.job_value("val_size"), "0");
}

KeyTable data_keys() {
  return {
      heading("Data"),
      convert("datasets", Words(), sets_of("datasets"), "The sets to train on, each with its path and its type.")
          .verbatim(),
      convert("pretraining_dataset", Words(), sets_of("datasets"), "The same for plain text, with streaming.")
          .verbatim(),
      convert("test_datasets", Words(), sets_of("eval_datasets"), "The sets to evaluate on, together.").verbatim(),
      rename("val_set_size", "val_size", 0.0),
      convert("chat_template", "", set_template, "A format's name, tokenizer_default, or jinja.").even_if_unset(),
      input("chat_template_jinja", "", "A Jinja template, or its file."),
      input("chat_template_kwargs", "", "Variables for the template, in the sets of the type chat_template."),
      rename("default_system_message", "default_system"),
      convert("special_tokens", "", set_special_tokens,
              "bos_token, eos_token, pad_token, unk_token and additional_special_tokens. New ones are added."),
      convert("tokens", Words(), add_plain_tokens, "Sets add_tokens.").verbatim(),
      convert("sequence_len", 512, limit_rows, "The most tokens in a row; under grpo, in a prompt.").even_if_unset(),
      input("excess_length_strategy", "drop", "What becomes of a longer row.").one_of({"drop", "truncate"}),
      convert("sample_packing", false, pack_rows, "Fill each row with several examples, which never see each other."),
      input("eval_sample_packing", std::optional<bool>(), "Sets eval_packing."),
      convert("train_on_inputs", false, if_true("train_on_prompt"), "Sets train_on_prompt."),
      convert("curriculum_sampling", false, if_true("train_sampling_strategy", "sequential"),
              "Take the rows in the order of their files."),
      rename("dataset_prepared_path", "dataset_cache_dir"),
  };
}

}  // namespace burnish::compat::axolotl
