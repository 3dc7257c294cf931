#pragma once

#include <span>
#include <string>
#include <string_view>

namespace burnish {

constexpr std::string_view completion_summary = "Print the script that completes command lines in bash, zsh or fish.";

/// `burnish completion --help`.
std::string completion_help();

/// `burnish completion SHELL`. The script knows no command or option: it asks the program, so it cannot go stale.
std::string completion_script(std::span<const std::string> arguments);

/// `burnish --complete WORD...`, which those scripts run. The last word is the one being typed, and may be empty.
/// Gives a line "word<tab>meaning" for each way to finish it, or the one line ":files" to leave that to the shell.
std::string completions(std::span<const std::string> words);

}  // namespace burnish
