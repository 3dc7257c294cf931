#include "objective/kto.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/examples/preference_data.h"
#include "method/methods.h"
#include "objective/statistics.h"
#include "train/reference/reference_files.h"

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

/// Kahneman-Tversky optimisation: learn from completions that are each marked as desirable or not.
class Kto final : public Method {
 public:
  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Kto>(*this); }
  [[nodiscard]] Traits traits() const override {
    return {.rows = RowKind::labelled, .learning_rate = 1e-6, .disable_dropout = true};
  }
  [[nodiscard]] RowSource row_source() const override { return {data_.splits, data_.max_length}; }
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override {
    return load_preference_data(data_, formatter, request);
  }

  void declare(OptionTable& table) override {
    table.section("Loss");
    loss_.declare(table);
    reference_options_.declare(table);
    data_.declare(table);
  }

  Json prepare(Job& job) override {
    advise_on_weights(loss_, job.data.train, job.call.console);
    reference_ = add_reference(reference_options_, job);
    longest_ = longest_example(data_.max_length, job.model_spec.config);
    return {{"method", "kto"}, {"loss_type", loss_.has_baseline ? "kto" : "apo_zero_unpaired"}};
  }

  [[nodiscard]] StepOptions settle_steps(StepOptions steps) override {
    if (!loss_.has_baseline || steps.batch_size > 1) return steps;
    throw InputError(fmt::format("a step has {}, but this loss compares the rows of a step with each other.",
                                 counted(steps.batch_size, "row")),
                     "Raise --per_device_train_batch_size or --gradient_accumulation_steps. That costs no memory.");
  }

  StepResult step(Executor& run, Examples examples) override {
    const Batch batch{examples};
    const auto [reference_S, baseline] = loss_.has_baseline
                                             ? reference_and_baseline(run, examples)
                                             : std::pair(run.score(batch, reference_).sum(Score::log_prob), 0.0);
    const Metrics metrics =
        run.forward_backward(batch, kto(loss_, batch.column_S(&Example::desirable), reference_S, baseline));
    run.step();
    return {metrics, tokens_in(examples)};
  }

 private:
  /// The baseline is the policy's lead over the reference when each prompt gets the completion of another row.
  std::pair<Tensor, double> reference_and_baseline(Executor& run, Examples examples) const {
    const std::vector<Example> others = mismatched(examples, longest_);
    // The reference scores each prompt once for both completions.
    std::vector<const Example*> both;
    for (size_t i = 0; i < others.size(); ++i) both.insert(both.end(), {examples[i], &others[i]});
    const auto [reference_S, mismatched_reference_S] = unpair(run.score({both, 2}, reference_).sum(Score::log_prob));

    const std::optional<RandomKey> key = run.context().dropout_key;
    const Scores policy = run.score({pointers_to(others)}, ModelId::policy, key ? key->with("mismatched") : key);
    return {reference_S, kto_baseline(policy.sum(Score::log_prob), mismatched_reference_S)};
  }

  PreferenceDataOptions data_{.form = PreferenceForm::labelled};
  KtoOptions loss_;
  ReferenceOptions reference_options_;
  ModelId reference_{};
  std::optional<int64_t> longest_;
};

}  // namespace

std::unique_ptr<Method> make_kto() { return std::make_unique<Kto>(); }

}  // namespace burnish
