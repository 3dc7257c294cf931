#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "cli/ranks/launch_options.h"
#include "compat/key_table.h"
#include "train/command.h"

namespace burnish {

struct CommandEntry {
  /// One word, or two as in "inspect sft".
  std::string name;
  std::string_view summary;
  std::string_view example;
  /// Unset when it takes another tool's job, which is translated for another command.
  std::function<std::unique_ptr<Command>()> make;
  /// Whether it takes a training job's options, those of other tools included.
  bool takes_job = false;
  /// Whether it runs on all of the job's ranks. Otherwise one process does it.
  bool uses_ranks = false;
  /// The command whose options it shares, if any.
  std::string options_of;
  /// How many ranks it starts unless num_processes says, if not one.
  std::function<int()> default_ranks;
  /// The keys of LLaMA-Factory's file for such a command, if it has one.
  compat::KeyTable (*other_keys)() = nullptr;
};

std::span<const CommandEntry> commands();

/// A command with its options declared.
struct PreparedCommand {
  explicit PreparedCommand(const CommandEntry& entry);
  PreparedCommand(const PreparedCommand&) = delete;
  PreparedCommand& operator=(const PreparedCommand&) = delete;

  /// Null when the entry makes none.
  std::unique_ptr<Command> command;
  OptionTable table;
  LaunchOptions launch;
  bool json = false;
};

}  // namespace burnish
