#include "method/preference/kto.h"

#include <algorithm>

#include <fmt/format.h>

#include "objective/statistics.h"
#include "train/offline.h"

namespace burnish {
namespace {

/// KTO's authors advise that the desirable rows weigh between 1 and 4/3 times the others in all.
void advise_on_weights(const KtoOptions& loss, const Dataset& rows, Console& console) {
  const int64_t good = std::ranges::count_if(rows.rows, [](const Row& row) { return row[0].desirable; });
  const int64_t bad = std::ssize(rows.rows) - good;
  if (good == 0 || bad == 0 || good == bad) return;
  const double even = loss.undesirable_weight * static_cast<double>(bad) / static_cast<double>(good);
  if (loss.desirable_weight >= 0.99 * even && loss.desirable_weight <= 1.34 * even) return;
  console.warn(fmt::format(
      "{} of the rows are desirable and {} are not. A desirable_weight from {:.3g} to {:.3g} would balance them.", good,
      bad, even, even * 4 / 3));
}

/// A mismatched completion may follow a longer prompt than its own.
std::optional<int64_t> longest_example(std::optional<int64_t> limit, const DecoderConfig& config) {
  return !config.learned_positions ? limit : std::min(limit.value_or(config.max_positions), config.max_positions);
}

}  // namespace

void Kto::declare_method(OptionTable& table) {
  table.section("Loss");
  loss_.declare(table);
  reference_.declare(table);
  data_.declare(table);
}

std::unique_ptr<Method> Kto::method_for(Job& job) const {
  advise_on_weights(loss_, job.data.train, job.call.console);
  Offline method{.identity = {{"method", "kto"}, {"loss_type", loss_.has_baseline ? "kto" : "apo_zero_unpaired"}}};
  if (!loss_.has_baseline) {
    method.reference = std::make_unique<Reference>(reference_, job, ReferenceInputs());
    method.objective = [this](const Step& step) {
      return kto(loss_, step.batch.column_S(&Example::desirable), step.reference->sum(Score::log_prob), 0);
    };
    return make_method(std::move(method), job);
  }

  method.least_rows_per_step = 2;
  const std::optional<int64_t> limit = longest_example(data_.max_length, job.model_spec.config);
  // The reference scores each prompt once for both completions.
  const auto with_mismatches = [limit](Examples examples) {
    std::vector<Example> both;
    for (Example& other : mismatched(examples, limit))
      both.insert(both.end(), {*examples[both.size() / 2], std::move(other)});
    return both;
  };
  method.reference = std::make_unique<Reference>(reference_, job, ReferenceInputs{with_mismatches, 2});
  method.objective = [this, limit](const Step& step) {
    const auto [reference_S, mismatched_reference_S] = unpair(step.reference->sum(Score::log_prob));
    const std::vector<Example> others = mismatched(step.batch.examples, limit);
    const auto key = step.dropout_key ? step.dropout_key->with("mismatched") : step.dropout_key;
    const Tensor mismatched_S = step.engine.score({pointers_to(others)}, key).sum(Score::log_prob);
    return kto(loss_, step.batch.column_S(&Example::desirable), reference_S,
               kto_baseline(mismatched_S, mismatched_reference_S));
  };
  method.list_calls = [limit](Examples examples, DryRun& dry_run) {
    dry_run.score(dry_run.policy(), {dry_run.keep(mismatched(examples, limit))});
  };
  return make_method(std::move(method), job);
}

}  // namespace burnish
