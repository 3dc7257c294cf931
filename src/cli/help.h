#pragma once

#include <string>
#include <vector>

#include "cli/command_table.h"

namespace burnish {

/// `burnish --help`.
std::string program_help(bool with_examples = false);

/// `burnish COMMAND --help [TOPIC]`. Without a topic, it fits a screen.
std::string command_help(const CommandEntry& entry, const std::string& topic);

/// docs/options.md.
std::string options_reference();

/// The default of each option that is honoured, as a JSON object of texts, for the Python package's configs.
std::string defaults_of(const CommandEntry& entry);

/// "all", the groups and the options.
std::vector<std::string> help_topics(const OptionTable& table);

/// The options that most of a command's jobs need. For a command that has no such list, those of its example.
std::vector<std::string> usual_options(const CommandEntry& entry);

/// The first sentence of its help.
std::string gist_of(const Option& option);

}  // namespace burnish
