#include "report/resolved_options.h"

#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

#include <fmt/format.h>

#include "core/error.h"
#include "core/version.h"
#include "report/yaml.h"

namespace burnish {
namespace {

constexpr std::string_view heading = "# The options of a job of Burnish";

constexpr auto left_out = std::to_array<std::string_view>({// What these said is in the other options.
                                                           "config_file", "deepspeed", "fsdp", "fsdp_config",
                                                           "accelerate_config", "nproc_per_node", "mixed_precision",
                                                           "offload_optimizer_device", "offload_param_device",
                                                           // These belong to one start of the job.
                                                           "resume_from_checkpoint", "overwrite_output_dir", "json"});

bool is_secret(std::string_view name) {
  constexpr std::array endings = {"hub_token", "hf_token", "auth_token", "access_token",
                                  "api_key",   "password", "secret"};
  return name == "token" || std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

template <class T>
T read_as(const Option& option) {
  T value{};
  option_values::read({.kind = option.kind}, {.name = option.name, .values = {option.value}}, value);
  return value;
}

std::vector<std::string> verbatim_items(const std::string& spelled) {
  std::vector<std::string> items;
  std::istringstream words(spelled);
  for (std::string item; words >> std::quoted(item);) items.push_back(item);
  return items;
}

/// 10, and not 10.0.
Json plain_number(double value) {
  return std::abs(value) < 0x1p53 && value == std::trunc(value) ? Json(std::llround(value)) : Json(value);
}

Json plain_numbers(const std::vector<double>& values) {
  Json all = Json::array();
  for (const double value : values) all.push_back(plain_number(value));
  return all;
}

Json value_of(const Option& option) {
  const bool is_empty_text = option.given && option.kind == Option::Kind::text;
  if (option.value.empty() && option.is_optional && !is_empty_text) return nullptr;
  switch (option.kind) {
    case Option::Kind::boolean:
      return read_as<bool>(option);
    case Option::Kind::integer:
      return read_as<int64_t>(option);
    case Option::Kind::number:
      // A default may be a limit that is none.
      return option.value.ends_with("inf") ? Json(option.value) : plain_number(read_as<double>(option));
    case Option::Kind::numbers:
      return plain_numbers(read_as<std::vector<double>>(option));
    case Option::Kind::list:
      return option.splits_items ? read_as<std::vector<std::string>>(option) : verbatim_items(option.value);
    case Option::Kind::text:
      break;
  }
  return option.value;
}

}  // namespace

ResolvedOptions::ResolvedOptions(const OptionTable& table, int ranks) {
  for (const Option& option : table.options()) {
    if (option.effect != Option::Effect::honoured || is_secret(option.name)) continue;
    if (std::ranges::count(left_out, option.name) > 0) continue;
    Json& value = all[option.name] = value_of(option);
    // "[]" would be read as null, which leaves the default.
    if (option.given && option.splits_items && value.is_array() && value.empty()) value = "";
    // The ranks are a factor of the global batch.
    const bool counts_ranks = option.name == "num_processes" && ranks > 1;
    if (counts_ranks) value = ranks;
    if (option.given || counts_ranks) given.push_back(option.name);
  }
}

bool is_options_record(const Path& file) { return is_regular_file(file) && read_file(file).starts_with(heading); }

void ResolvedOptions::write(const Path& folder, const std::string& method) const {
  const Path path = folder / options_file_name;
  if (exists(path) && !is_options_record(path)) {
    throw Error(fmt::format("{} is your own, so it stays, and no file reruns this job.", path.string()));
  }
  std::error_code gone;
  std::string text =
      fmt::format("{} {}. To run it again:\n#   burnish {} {} --output_dir OTHER\n# Relative paths start at {}.\n",
                  heading, version(), method, options_file_name, to_yaml(std::filesystem::current_path(gone).string()));
  std::string defaults = "\n# Left at their defaults:\n";
  for (const auto& [name, value] : all.items()) {
    const bool is_given = std::ranges::count(given, name) > 0;
    (is_given ? text : defaults) += fmt::format("{}{}: {}\n", is_given ? "" : "# ", name, to_yaml(value));
  }
  write_file(path, text + defaults);
}

}  // namespace burnish
