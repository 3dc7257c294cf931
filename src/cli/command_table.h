#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cli/ranks/launch_options.h"
#include "compat/factory/keys.h"
#include "compat/launchers/config_options.h"
#include "train/command.h"

namespace burnish {

struct CommandEntry {
  /// One word, or two as in "inspect sft".
  std::string name;
  std::string_view summary;
  std::string_view example;
  /// Unset when it takes a LLaMA-Factory job, which is restated for another command.
  std::function<std::unique_ptr<Command>()> make;
  /// Whether it takes a training job's options, those of other tools included.
  bool takes_job = false;
  /// Whether it runs on all of the job's ranks. Otherwise one process does it.
  bool uses_ranks = false;
  /// The command whose options it shares, if any.
  std::string options_of;
  /// How many ranks it starts unless num_processes says, if not one.
  std::function<int()> default_ranks;
  /// Declares the keys of LLaMA-Factory's file for such a command, if it has one.
  void (*declare_factory_keys)(OptionTable&) = nullptr;
};

std::span<const CommandEntry> commands();

/// A command with its options declared.
struct PreparedCommand {
  explicit PreparedCommand(const CommandEntry& entry);
  PreparedCommand(const PreparedCommand&) = delete;
  PreparedCommand& operator=(const PreparedCommand&) = delete;

  /// It has one of these two.
  std::unique_ptr<Command> command;
  std::optional<factory::Keys> factory_keys;
  OptionTable table;
  LaunchOptions launch;
  ConfigOptions configs;
  bool json = false;
};

}  // namespace burnish
