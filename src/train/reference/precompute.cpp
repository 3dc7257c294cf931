#include "train/reference/precompute.h"

#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "core/version.h"
#include "io/files/digest.h"
#include "io/hub/settings.h"
#include "report/progress.h"
#include "train/planning/dry_run.h"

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

/// Entries are found by their tokens. The rows are in the name only so that each data set has a file of its own.
Path cache_file(const OtherModel& reference, const Job& job) {
  const RuntimeOptions& runtime = job.options.runtime;
  const Splits& data = job.data;
  Digest name(Digest::Kind::sha256);
  name.add(to_line({version(), reference.spec.digest(), dtype_name(runtime.dtype()), runtime.quantization.name(),
                    c10::DeviceTypeName(runtime.device().type()), runtime.arithmetic(),
                    dtype_name(runtime.activation_dtype()), runtime.multiplies_in_bf16(), data.train.fingerprint(),
                    data.eval ? data.eval->fingerprint() : ""}));
  const Path folder =
      reference.cache_folder.empty() ? user_cache_folder() / "burnish/references" : Path(reference.cache_folder);
  return folder / (std::move(name).finish() + ".bin");
}

}  // namespace

LogProbCache precompute_reference(Job& job, const Method& method, const ExecutionPlan& plan, StepPlan* steps,
                                  int64_t done) {
  const auto reference = std::ranges::find_if(job.other_models, &OtherModel::is_precomputed);
  if (reference == job.other_models.end()) return LogProbCache();
  const size_t id = 1 + (reference - job.other_models.begin());
  Console& console = job.call.console;
  const Ranks& ranks = plan.placement.ranks;
  // Only the leading rank uses the disk, so all agree on what is missing.
  const Path file = ranks.leads() ? cache_file(*reference, job) : Path();
  std::string saved;
  if (std::error_code unreadable; exists(file, unreadable)) try_cache(console, [&] { saved = read_file(file); });
  LogProbCache cache(ranks.all.all_gather_text(saved)[0]);
  const size_t found = cache.size();

  Stopwatch since_save;
  const auto save = [&] {
    if (!ranks.leads()) return;
    try_cache(console, [&] {
      make_folder(file.parent_path());
      write_file(file, cache.bytes());
    });
    since_save = {};
  };
  std::optional<Policy> model;
  std::optional<Engine> engine;
  const auto score_missing = [&](const PlannedCall& call, double /*times*/) {
    if (call.model != id) return;
    const std::vector<const Example*> missing = cache.missing(call.batch);
    if (missing.empty()) return;
    if (!engine) {
      model.emplace(std::move(reference->spec), job.options.runtime, job.options.optimizer, RandomKey(0), plan);
      engine.emplace(*model, plan);
    }
    const Batch rest{missing, call.batch.group_size};
    cache.add(rest, engine->score(rest)[Score::log_prob]);
    if (since_save.seconds() > seconds_between_saves) save();
  };
  const int64_t left = steps != nullptr ? steps->total_steps() - done : 0;
  const auto sets = job.data.eval ? evaluation_sets(*job.data.eval) : decltype(evaluation_sets({}))();
  const int64_t count = left + std::ssize(sets);
  PassProgress progress(console, "reference", count);
  for (int64_t i = 0; i < count; ++i) {
    DryRun run(/*trains=*/i < left, score_missing);
    method.clone()->step(
        run, pointers_to(i < left ? examples_of(job.data.train, steps->rows_of(done + 1 + i)) : sets[i - left].second));
    progress.reach(i + 1);
  }
  engine.reset();
  model.reset();
  if (cache.size() > found) save();
  console.note(fmt::format("The reference's log-probs: {} computed, {} in the cache {}.",
                           counted(static_cast<int64_t>(cache.size() - found), "row"), found, file.string()));
  return cache;
}

}  // namespace burnish
