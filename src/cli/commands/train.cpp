#include "cli/commands/train.h"

#include <algorithm>

#include "compat/factory/keys.h"
#include "compat/settings.h"
#include "compat/translator.h"
#include "train/checkpoints/checkpoint.h"

namespace burnish {
namespace {

/// As in LLaMA-Factory, a job goes on from the checkpoints in its folder unless it may overwrite them.
bool resumes_unasked(const OptionTable& job) {
  if (!job.find("resume_from_checkpoint")->value.empty() || job.find("overwrite_output_dir")->value == "true")
    return false;
  return !list_checkpoints(job.find("output_dir")->value).empty();
}

}  // namespace

Request translate_job(const CommandEntry& asked, std::span<const std::string> arguments) {
  PreparedCommand theirs(asked);
  OptionTable& keys = theirs.table;
  const PreparedCommand sft(commands()[0]);
  Request request{.settings = read_settings(assignments_as_flags(arguments, keys, sft.table), sft.table)};
  compat::take_keys(request.settings, keys);

  const std::string verb = asked.name.substr(0, asked.name.rfind(' ') + 1);
  const bool only_evaluates = verb.empty() && keys.find("do_train")->value == "false";
  const std::string name = (only_evaluates ? "eval " : verb) + compat::factory_method(keys);
  request.command = &*std::ranges::find(commands(), name, &CommandEntry::name);

  PreparedCommand ours(*request.command);
  OptionTable& job = ours.table;
  compat::apply_own_options(request.settings, keys, job);
  if (only_evaluates && job.find("do_eval")->value != "true")
    throw InputError("do_train is false and do_eval is not true, so there is nothing to do.", "Set one of them.");

  const auto translation =
      compat::Translator::translate(compat::factory_job_keys(), keys, job, compat::Precedence::equal);
  std::ranges::copy(translation.settle(job), std::back_inserter(request.settings));
  if (request.command->options_of.empty() && resumes_unasked(job))
    request.settings.push_back({"resume_from_checkpoint", {"true"}});
  request.without_effect = translation.without_effect;
  request.remarks = translation.remarks;
  return request;
}

}  // namespace burnish
