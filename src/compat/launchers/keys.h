#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "core/options.h"

namespace burnish {

/// What other tools' configs ask for, in Burnish's options.
struct Translation {
  struct Entry {
    Setting setting;
    /// transformers refuses a job that says otherwise, and so do we. Any other entry gives way to the job.
    bool is_binding = false;
  };

  /// A later one replaces an earlier one.
  std::vector<Entry> entries;
  std::vector<std::string> without_effect;
  /// Sentences on where Burnish departs from a default of the other tool.
  std::vector<std::string> remarks;
  /// The key that asks for GPUs, if one does.
  std::optional<Setting> wants_gpus;
  /// DeepSpeed's train_batch_size, which no one option stands for.
  std::optional<Setting> rows_per_step;
  bool uses_fsdp = false;
  bool uses_deepspeed = false;

  /// Sets an option on account of a key.
  void set(const Setting& key, std::string option, std::string value, bool is_binding = false);
};

/// The keys of one config, nested ones named "outer.inner". A reader takes them one by one, and `finish` refuses any
/// that is left, so none can be ignored. A key that is null or "auto" leaves the choice to the job.
class Keys {
 public:
  using Names = std::initializer_list<std::string_view>;

  Keys(std::vector<Setting> keys, Translation& translation) : left_(std::move(keys)), translation_(translation) {}

  std::optional<Setting> take(std::string_view name);

  /// Takes the keys under `name`, which lose that prefix.
  Keys take_section(std::string_view name);

  /// Makes the key's value that of an option.
  void pass(std::string_view name, std::string option, bool is_binding = false);

  /// Lists these keys, and any under them, as having no effect.
  void without_effect(Names names);

  /// Refuses these keys, and any under them, unless they have one of the `neutral` values.
  void refuse(Names names, const std::vector<std::string>& neutral, const std::string& remedy);

  /// From now on, a name also stands for the key that has this in front.
  void allow_prefix(std::string prefix) { prefix_ = std::move(prefix); }

  /// Throws InputError for a key that nothing took.
  void finish() const;

 private:
  [[nodiscard]] std::string_view bare(const Setting& key) const;
  std::vector<Setting> take_with_inner(std::string_view name);

  std::vector<Setting> left_;
  std::vector<std::string> known_;
  std::string prefix_;
  Translation& translation_;
};

/// These throw InputError, with the key's place, for any other value.
bool boolean_of(const Setting& key);
int64_t count_of(const Setting& key);
std::string text_of(const Setting& key);
std::string choice_of(const Setting& key, std::vector<std::string> choices);

}  // namespace burnish
