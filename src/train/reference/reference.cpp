#include "train/reference/reference.h"

#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "core/version.h"
#include "io/files/digest.h"
#include "io/hub/settings.h"
#include "report/progress.h"

namespace burnish {
namespace {

/// The most work that a kill can cost a long pass.
constexpr double seconds_between_saves = 300;

/// A cache only saves time, so a job goes on without one that it cannot read or write.
void try_cache(Console& console, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    console.warn(
        fmt::format("{}\nThe reference's log-probs are not cached. See --reference_cache_dir.", error.problem()));
  }
}

}  // namespace

Reference::Reference(const ReferenceOptions& options, const Job& job, ReferenceInputs inputs)
    : options_(options), job_(job), inputs_(std::move(inputs)), model_spec_(find_reference(options, job)) {
  if (!options.precompute && !job.is_online)
    job.call.warn_without_effect({"reference_cache_dir"}, "precompute_ref_log_probs is off");
}

void Reference::load(const ExecutionPlan& plan, const Policy* lender) {
  const TrainingOptions& options = job_.options;
  model_.emplace(*std::exchange(model_spec_, {}), options.runtime, options.optimizer, RandomKey(0), plan, lender);
  engine_.emplace(*model_, plan);
}

void Reference::ask(Examples examples, const std::function<void(const Batch&)>& use) const {
  if (!inputs_.make) return use({examples, inputs_.group_size});
  const std::vector<Example> made = inputs_.make(examples);
  use({pointers_to(made), inputs_.group_size});
}

void Reference::list_calls(Examples examples, DryRun& dry_run) const {
  dry_run.score(*model_spec_, {inputs_.make ? dry_run.keep(inputs_.make(examples)) : examples, inputs_.group_size});
}

Scores Reference::scores(Examples examples) {
  std::optional<Scores> scores;
  ask(examples, [&](const Batch& batch) {
    scores = engine_ ? engine_->score(batch)
                     : Scores(score_table(Score::log_prob, cache_.log_probs_N(batch)), batch.counts());
  });
  return *scores;
}

/// Entries are found by their tokens. The rows are in the name only so that each data set has a file of its own.
Path Reference::cache_file() const {
  const RuntimeOptions& runtime = job_.options.runtime;
  const Splits& data = job_.data;
  Digest name(Digest::Kind::sha256);
  name.add(to_line({version(), model_spec_->digest(), dtype_name(runtime.dtype()), runtime.quantization.name(),
                    c10::DeviceTypeName(runtime.device().type()), runtime.arithmetic(),
                    dtype_name(runtime.activation_dtype()), data.train.fingerprint(),
                    data.eval ? data.eval->fingerprint() : ""}));
  const Path folder =
      options_.cache_folder.empty() ? user_cache_folder() / "burnish/references" : Path(options_.cache_folder);
  return folder / (std::move(name).finish() + ".bin");
}

void Reference::precompute(const ExecutionPlan& plan, int64_t steps,
                           const std::function<std::vector<Example>(int64_t)>& step_at) {
  Console& console = job_.call.console;
  const Ranks& ranks = plan.placement.ranks;
  // Only the leading rank uses the disk, so all agree on what is missing.
  const Path file = ranks.leads() ? cache_file() : Path();
  std::string saved;
  if (std::error_code unreadable; exists(file, unreadable)) try_cache(console, [&] { saved = read_file(file); });
  cache_ = LogProbCache(ranks.all.all_gather_text(saved)[0]);
  const size_t found = cache_.size();

  Stopwatch since_save;
  const auto save = [&] {
    if (!ranks.leads()) return;
    try_cache(console, [&] {
      make_folder(file.parent_path());
      write_file(file, cache_.bytes());
    });
    since_save = {};
  };
  PassProgress progress(console, "reference", steps);
  for (int64_t step = 0; step < steps; ++step) {
    ask(pointers_to(step_at(step)), [&](const Batch& batch) {
      const std::vector<const Example*> missing = cache_.missing(batch);
      if (missing.empty()) return;
      if (!engine_) load(plan, nullptr);
      const Batch rest{missing, batch.group_size};
      cache_.add(rest, engine_->score(rest)[Score::log_prob]);
      if (since_save.seconds() > seconds_between_saves) save();
    });
    progress.reach(step + 1);
  }
  engine_.reset();
  model_.reset();
  if (cache_.size() > found) save();
  console.note(fmt::format("The reference's log-probs: {} computed, {} in the cache {}.",
                           counted(static_cast<int64_t>(cache_.size() - found), "row"), found, file.string()));
}

}  // namespace burnish
