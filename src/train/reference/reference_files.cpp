#include "train/reference/reference_files.h"

#include <set>

#include <fmt/format.h>

#include "core/strings.h"
#include "report/progress.h"

namespace burnish {
namespace {

constexpr int64_t reference_record_version = 1;
constexpr const char* name_it = "Pass --ref_model_name_or_path with the model that training started from.";

ModelSpec recorded_reference(const Job& job) {
  const ModelFiles& policy = job.model_spec.files;
  Console& console = job.call.console;
  const Path path = policy.adapter.value_or(policy.base) / reference_record_name;
  if (!exists(path)) {
    throw InputError(fmt::format("{} records no reference, and the model would be compared with itself.",
                                 path.parent_path().string()),
                     name_it);
  }
  const Json record = read_json_object(path);
  try {
    if (field<int64_t>(record, "format_version") > reference_record_version)
      throw InputError("a newer Burnish wrote it.");
    const ModelOptions model{.name = field<std::string>(record, "model_name_or_path"),
                             .revision = field<std::string>(record, "model_revision", "main"),
                             .adapter = field<std::string>(record, "adapter_name_or_path", "")};
    ModelFiles files = find_model(model, true, show_downloads(console));
    files.least_vocabulary = field<int64_t>(record, "least_vocabulary", 0);
    files.rope_scaling = member(record, "rope_scaling");
    ModelSpec reference(std::move(files), nullptr);
    if (reference.fingerprint() != field<std::string>(record, "fingerprint")) {
      throw InputError(fmt::format("{} has changed since.", model.adapter.empty() ? model.name : model.adapter));
    }
    console.note(fmt::format("The reference is {}, as {} records.", model.adapter.empty() ? model.name : model.adapter,
                             path.string()));
    const std::string now = job.options.runtime.quantization.name();
    if (const auto then = field<std::string>(record, "quantization", now); then != now) {
      console.warn(
          fmt::format("its quantisation was {} in training, and is now {}, which changes the rewards.", then, now));
    }
    return reference;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: the reference that it records cannot be had: {}", path.string(), error.problem()),
                     name_it);
  }
}

/// Both models read the same ids, so those of the rows must mean the same to both.
void check_vocabulary(const ModelFiles& other, const Job& job) {
  const Path& folder = other.tokenizer;
  if ((job.assumed && !job.assumed->has_rows) || !holds_tokenizer(folder) ||
      equivalent(folder, job.model_spec.files.tokenizer))
    return;
  std::set<TokenId> used;
  for_each_example(job.data,
                   [&](const Example& example) { used.insert(example.tokens.begin(), example.tokens.end()); });
  for (TokenId id = 0; job.is_online && id < job.formatter.tokenizer().size(); ++id) used.insert(id);
  const Tokenizer theirs = Tokenizer::load(folder);
  for (const TokenId id : used) {
    const std::string ours = job.formatter.tokenizer().token(id);
    if (theirs.token(id) == ours || (id >= theirs.size() && id < other.least_vocabulary)) continue;
    throw InputError(fmt::format("the token id {} is {} to the policy, but {} to it.", id, in_quotes(ours),
                                 in_quotes(theirs.token(id))),
                     "Use a model that has the policy's vocabulary.");
  }
}

ModelSpec find_reference(const ReferenceOptions& options, const Job& job) {
  if (options.model.name.empty()) {
    job.call.warn_without_effect({"ref_model_revision"}, "there is no ref_model_name_or_path");
    if (!job.options.tuning.frozen) return {job.model_spec.files, nullptr};
  }
  ModelSpec reference =
      options.model.name.empty() ? recorded_reference(job) : ModelSpec(find_companion(options.model, job), nullptr);
  check_reads_alike(reference, "the reference", job);
  return reference;
}

/// It has an fp32 copy of each weight that the policy trains, and shares the others.
ModelSpec follower_of_policy(const ReferenceOptions& options, const Job& job) {
  if (options.precompute || !options.model.name.empty()) {
    throw InputError(fmt::format("sync_ref_model changes a reference that starts as the policy, but {} is set.",
                                 options.precompute ? "precompute_ref_log_probs" : "ref_model_name_or_path"),
                     "Leave one of them out.");
  }
  TuningOptions tuning = job.options.tuning;
  tuning.disable_dropout = true;
  ModelSpec reference(job.model_spec.files, &tuning);
  reference.tuning.follows = true;
  return reference;
}

}  // namespace

void ReferenceOptions::declare(OptionTable& table, bool can_precompute) {
  table.section("Reference");
  table.option("ref_model_name_or_path", model.name, "A model or an adapter. Without it, the policy as it starts.")
      .alias("ref_model");
  table.option("ref_model_revision", model.revision, "Its branch, tag or commit on the hub.");
  if (can_precompute) {
    table.option("precompute_ref_log_probs", precompute,
                 "Run the reference before training and then drop it, rather than hold it beside the policy.");
    table.option("reference_cache_dir", cache_folder,
                 "Where those log-probs are kept for later jobs; by default ~/.cache/burnish/references.");
    table.without_effect("precompute_ref_batch_size");
  }
  table.without_effect("force_use_ref_model");
  table.option("sync_ref_model", follows_policy, "Move the reference towards the policy from time to time.");
  table.option("ref_model_mixup_alpha", sync.share, "By this share of the way.").at_least(0).at_most(1);
  table.option("ref_model_sync_steps", sync.steps, "After this many steps, each time.").at_least(1);
}

ModelId add_reference(const ReferenceOptions& options, Job& job) {
  const bool follows = options.follows_policy && !job.options.tuning.frozen;
  const ModelId id =
      job.add({OtherModel::Role::reference, follows ? follower_of_policy(options, job) : find_reference(options, job),
               options.precompute, options.cache_folder, options.sync});
  if (!options.follows_policy)
    job.call.warn_without_effect({"ref_model_mixup_alpha", "ref_model_sync_steps"}, "sync_ref_model is off");
  if (options.precompute && job.is_open_loop())
    throw InputError("precompute_ref_log_probs needs all the rows, but the loop is your own.", "Leave it out.");
  if (!options.precompute && !job.is_online)
    job.call.warn_without_effect({"reference_cache_dir"}, "precompute_ref_log_probs is off");
  return id;
}

ModelFiles find_companion(const ModelOptions& options, const Job& job) {
  ModelFiles files = find_model(options, !job.assumed, show_downloads(job.call.console));
  files.least_vocabulary = job.model_spec.files.least_vocabulary;
  return files;
}

void check_reads_alike(const ModelSpec& other, std::string_view role, const Job& job) {
  const DecoderConfig& policy = job.model_spec.config;
  try {
    check_vocabulary(other.files, job);
    check_rows_fit(job.data, other.config);
    if (!job.is_online) return;
    const std::vector<TokenId> last = {static_cast<TokenId>(policy.vocabulary - 1)};
    other.config.check_fits({.tokens = last, .side_input = policy.encoder ? SideInput{last} : SideInput()});
  } catch (const InputError& error) {
    throw error.at(fmt::format("{} {}", role, other.files.base_name));
  }
}

std::string reference_record(const ModelSpec& reference, const Quantization& quantization) {
  const ModelFiles& files = reference.files;
  if (reference.tuning.follows) return reference_record({files, nullptr}, quantization);
  Json record = {{"format_version", reference_record_version},
                 {"model_name_or_path", files.base_name},
                 {"model_revision", files.base_revision.value_or("main")},
                 {"adapter_name_or_path", files.adapter ? Json(canonical(*files.adapter).string()) : Json()},
                 {"quantization", quantization.name()},
                 {"fingerprint", reference.fingerprint()}};
  if (files.least_vocabulary > 0) record["least_vocabulary"] = files.least_vocabulary;
  if (!files.rope_scaling.is_null()) record["rope_scaling"] = files.rope_scaling;
  return to_line(record) + "\n";
}

}  // namespace burnish
