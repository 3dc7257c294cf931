#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "comm/channel.h"
#include "comm/world.h"
#include "core/options.h"
#include "data/splits.h"
#include "engine/model_spec.h"
#include "engine/runtime.h"
#include "report/console.h"

namespace burnish {

/// The Python package, when it has started this command. docs/python.md has the protocol.
struct Driver {
  enum class Role {
    /// It only runs the user's rewards and tools.
    waits,
    /// It hears of each event in the job's own loop, for the user's callbacks.
    follows,
    /// It tells the trainer what to do, call by call.
    leads,
  };

  /// Only the leading rank uses it.
  Channel channel;
  Role role = Role::waits;
};

/// What a command is run with.
struct Invocation {
  /// Its options, already read.
  const OptionTable& table;
  /// It shows something only on rank 0.
  Console& console;
  /// The ranks that run it together.
  const World& world;
  /// Whether results are to be JSON.
  bool json = false;
  Driver* driver = nullptr;
  /// The ranks and machines that the options name, for a command that one process does on their behalf.
  int named_ranks = 1;
  int named_machines = 1;

  [[nodiscard]] bool driver_does(Driver::Role role) const { return driver != nullptr && driver->role == role; }

  /// Passes the engine's warnings on to the console.
  [[nodiscard]] std::function<void(const std::string&)> warner() const {
    return [&console = console](const std::string& text) { console.warn(text); };
  }

  /// Says that those of these options that were given have no effect, and why.
  void warn_without_effect(std::vector<std::string> names, std::string_view reason) const;
};

/// Something that the program does. It holds its own options.
class Command {
 public:
  virtual ~Command() = default;

  virtual void declare(OptionTable& table) = 0;
  virtual void run(const Invocation& call) = 0;
};

// Steps that several commands take.

/// Starts a command's device, and reports the options that are for another.
void start_device(RuntimeOptions& runtime, const Invocation& call);
/// Says so if a CPU multiplies in bf16.
void note_arithmetic(const RuntimeOptions& runtime, const Invocation& call);

/// Checks the quantisation options against the model, and reports those that have no effect. Returns what to apply,
/// which is nothing for a checkpoint that is quantised already.
Quantization settle_quantization(const Quantization& asked, const ModelSpec& model_spec, const Invocation& call);

/// A request that shows its downloads and its files on the console, which must outlive it.
DataRequest request_on(Console& console, uint64_t seed = 0, Need need = Need::training);

/// Warns of what happened to the rows. `part` follows their name.
void show_notes(const Dataset& rows, Console& console, std::string_view part = "");

}  // namespace burnish
