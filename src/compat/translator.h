#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compat/key_table.h"

namespace burnish::compat {

/// What holds when a key and the job both set an option.
enum class Precedence {
  /// The job's option does, as it does over a config and over another tool's default.
  job,
  /// They must agree.
  binding,
  /// The command line beats a file, and otherwise they must agree.
  equal
};

/// What another tool's keys ask for, in Burnish's options.
struct Translation {
  struct Entry {
    std::string key;
    Setting setting;
    Precedence precedence = Precedence::job;
  };

  /// The settings to apply after the job's own, one for each option. Throws InputError where the two contradict.
  [[nodiscard]] std::vector<Setting> settle(const OptionTable& job) const;

  std::vector<Entry> entries;
  /// The keys that were given, and that no conversion read.
  Words without_effect;
  /// Sentences on where Burnish departs from the other tool.
  Words remarks;

  // What the launchers' configs say, and no one option stands for.
  Words config_names;
  std::optional<Option> wants_gpus;
  std::optional<Option> rows_per_step;
  /// The ranks that take the same rows, by each kind of parallelism.
  std::map<std::string, int64_t> row_sharers;
  bool uses_fsdp = false;
  bool uses_deepspeed = false;
};

/// Translates keys by their table. No key can be lost: it is read by a conversion, listed as having no effect, or
/// refused. All functions throw InputError, with the key's place.
class Translator {
 public:
  /// Translates the keys that were declared in `given`. `job` holds what the job says in Burnish's own options.
  static Translation translate(const KeyTable& keys, const OptionTable& given, const OptionTable& job,
                               Precedence precedence);

  // The rest is for conversions.

  /// Translates a config that a key has brought in, whose nested keys are named "outer.inner".
  void translate_config(const KeyTable& keys, const std::vector<Setting>& config);

  /// Another key of the same table, which from now on counts as read.
  const Option& read(const std::string& name);
  /// The same for a check, which gives the key no effect.
  [[nodiscard]] const Option& peek(const std::string& name) const { return keys_.at(name); }
  [[nodiscard]] bool is_given(const std::string& name) const { return peek(name).given; }
  /// The value of one of Burnish's own options.
  [[nodiscard]] const std::string& job_value(std::string_view option) const { return job_.find(option)->value; }
  [[nodiscard]] bool job_gives(std::string_view option) const { return job_.given(option); }
  [[nodiscard]] bool has_option(std::string_view option) const { return job_.find(option) != nullptr; }

  /// Sets an option on account of a key. If the key is not given, the job's own option beats it.
  void set(const Option& key, std::string option, Words values);
  void set(const Option& key, std::string option, std::string value) {
    set(key, std::move(option), Words{std::move(value)});
  }
  /// Sets an option that the job leaves open.
  void imply(std::string option, std::string value) { set(Option(), std::move(option), std::move(value)); }

  [[nodiscard]] Translation& result() { return result_; }

 private:
  Translator(const OptionTable& job, Translation& result, Precedence precedence)
      : job_(job), result_(result), precedence_(precedence) {}

  void take(const KeyTable& keys, const Setting& setting);
  void run(const KeyTable& keys);

  const OptionTable& job_;
  Translation& result_;
  Precedence precedence_;
  bool is_binding_ = false;
  /// By their names in the table. Each has the name that it was written with.
  std::map<std::string, Option> keys_;
  std::map<std::string, std::vector<Setting>> sections_;
  std::set<std::string> taken_;
  std::set<std::string> read_;
};

/// For a job that mixes another tool's keys with Burnish's options: moves the keys from the settings into their table.
void take_keys(std::vector<Setting>& settings, OptionTable& keys);

/// Applies the rest to the `job`. An unknown name may be a misspelling of either kind.
void apply_own_options(const std::vector<Setting>& settings, const OptionTable& keys, OptionTable& job);

/// Whether a config's key leaves the choice to the job, by being null or "auto".
bool is_left_open(const Setting& key);

/// The items of a key that is a list.
Words items_of(const Option& key);

/// The setting that an option was given by.
Setting as_given(const Option& option);

[[noreturn]] void refuse_key(const Option& key, const std::string& problem, const std::string& remedy);

}  // namespace burnish::compat
