#include "cli/commands/train.h"

#include <algorithm>

#include "compat/axolotl/keys.h"
#include "compat/factory/keys.h"
#include "compat/recipes.h"
#include "compat/settings.h"
#include "compat/translator.h"
#include "compat/trl.h"
#include "train/checkpoints/checkpoint.h"

namespace burnish {
namespace {

/// The keys of another tool that a job has beside Burnish's own options.
class ForeignKeys {
 public:
  /// Takes them out of the settings.
  ForeignKeys(compat::KeyTable table, std::vector<Setting>& settings) : table_(std::move(table)) {
    compat::declare(table_, given_);
    compat::take_keys(settings, given_);
  }

  [[nodiscard]] const OptionTable& given() const { return given_; }
  [[nodiscard]] bool is_true(std::string_view key) const { return given_.find(key)->value == "true"; }

  /// Adds what they ask for to the request. `job` holds the request's own settings.
  void translate(const OptionTable& job, Request& request) const {
    const auto translation = compat::Translator::translate(table_, given_, job, compat::Precedence::equal);
    std::ranges::copy(translation.settle(job), std::back_inserter(request.settings));
    request.without_effect = translation.without_effect;
    request.remarks = translation.remarks;
  }

 private:
  compat::KeyTable table_;
  OptionTable given_;
};

/// "plan " for "plan train".
std::string verb_of(const CommandEntry& asked) { return asked.name.substr(0, asked.name.rfind(' ') + 1); }

const CommandEntry* command_named(const std::string& name) {
  return &*std::ranges::find(commands(), name, &CommandEntry::name);
}

void resume_if_possible(const OptionTable& job, const std::string& output_dir, Request& request) {
  if (request.command->options_of.empty() && job.find("resume_from_checkpoint")->value.empty() &&
      !list_checkpoints(output_dir).empty())
    request.settings.push_back({"resume_from_checkpoint", {"true"}});
}

void translate_factory_job(const CommandEntry& asked, Request& request) {
  const ForeignKeys keys(compat::factory_job_keys(), request.settings);
  const bool only_evaluates = verb_of(asked).empty() && !keys.is_true("do_train");
  request.command = command_named((only_evaluates ? "eval " : verb_of(asked)) + compat::factory_method(keys.given()));

  PreparedCommand ours(*request.command);
  OptionTable& job = ours.table;
  compat::apply_own_options(request.settings, keys.given(), job);
  if (only_evaluates && job.find("do_eval")->value != "true")
    throw InputError("do_train is false and do_eval is not true, so there is nothing to do.", "Set one of them.");
  keys.translate(job, request);
  // As in LLaMA-Factory, a job goes on from the checkpoints in its folder unless it may overwrite them.
  if (job.find("overwrite_output_dir")->value != "true")
    resume_if_possible(job, job.find("output_dir")->value, request);
}

void translate_axolotl_job(const CommandEntry& asked, Request& request) {
  // Axolotl's files list many keys without a value, which says that they are unset.
  std::erase_if(request.settings, [](const Setting& setting) { return setting.is_null; });
  const ForeignKeys keys(compat::axolotl_job_keys(), request.settings);
  request.command = command_named(verb_of(asked) + compat::axolotl_method(keys.given()));

  PreparedCommand ours(*request.command);
  compat::apply_own_options(request.settings, keys.given(), ours.table);
  keys.translate(ours.table, request);
  if (!keys.is_true("auto_resume_from_checkpoints")) return;
  std::erase(request.without_effect, "auto_resume_from_checkpoints");
  resume_if_possible(ours.table, keys.given().find("output_dir")->value, request);
}

}  // namespace

Request translate_job(const CommandEntry& asked, std::span<const std::string> arguments) {
  const PreparedCommand factory(asked);
  const PreparedCommand sft(commands()[0]);
  Request request{.settings = read_settings(assignments_as_flags(arguments, factory.table, sft.table), sft.table)};
  const bool is_axolotl = std::ranges::any_of(
      request.settings, [](const Setting& key) { return key.name == "base_model" || key.name == "base-model"; });
  (is_axolotl ? translate_axolotl_job : translate_factory_job)(asked, request);
  return request;
}

Request read_job(const CommandEntry& asked, std::span<const std::string> arguments) {
  PreparedCommand ours(asked);
  Request request{&asked, read_settings(arguments, ours.table)};
  compat::take_environment(request.settings);
  const ForeignKeys keys(compat::recipe_keys(), request.settings);
  ours.table.apply_all(request.settings);
  keys.translate(ours.table, request);
  return request;
}

}  // namespace burnish
