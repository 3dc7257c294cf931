#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/command_table.h"

/// How both `--help` and the reference page list commands and options.
namespace burnish::listing {

using Options = std::vector<const Option*>;
using Section = std::pair<std::string, Options>;

constexpr std::string_view other_keys =
    "Any other key is an option of the job's method, such as template, output_dir or deepspeed. These keys are "
    "LLaMA-Factory's; a file with base_model is Axolotl's.";

/// Those that `like` does not have in the same form.
Options options_in(const OptionTable& table, const OptionTable& like = {});

/// The options that do something, under their headings, in the order of their declaration.
std::vector<Section> sections_of(const Options& options);

std::string wrapped(const std::string& text, size_t indent, size_t width);

/// The first method stands for all in the commands that take a method's name.
bool is_listed(const CommandEntry& entry);
/// For "plan sft", these give "plan" and "plan METHOD".
std::string verb_of(const CommandEntry& entry);
std::string listed_name(const CommandEntry& entry);

}  // namespace burnish::listing
