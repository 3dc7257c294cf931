#include "objective/dpo.h"

#include "data/examples/preference_data.h"
#include "method/methods.h"
#include "method/preference/pairs.h"
#include "train/reference/reference_files.h"

namespace burnish {
namespace {

/// Direct preference optimisation and its family: raise a pair's chosen completion over its rejected one.
class Dpo final : public Method {
 public:
  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Dpo>(*this); }
  [[nodiscard]] Traits traits() const override {
    return {.rows = RowKind::pair, .learning_rate = 1e-6, .disable_dropout = true};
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

  void check(const Invocation& call, TrainingOptions& /*options*/) override {
    call.warn_without_effect(loss_.unread(), "no loss of loss_type reads it");
    if (loss_.needs_reference()) return;
    call.warn_without_effect(
        {"ref_model_name_or_path", "ref_model_revision", "precompute_ref_log_probs", "reference_cache_dir"},
        "loss_type needs no reference");
  }

  Json prepare(Job& job) override {
    if (loss_.needs_reference()) reference_ = add_reference(reference_options_, job);
    return {{"method", "dpo"}, {"loss_type", loss_.loss_types}};
  }

  StepResult step(Executor& run, Examples examples) override {
    const Batch pairs{.examples = examples, .group_size = 2};
    const Tensor reference_N = reference_ ? run.score(pairs, *reference_)[Score::log_prob] : Tensor();
    const Metrics metrics = run.forward_backward(pairs, dpo(loss_, reference_N));
    run.step();
    return {metrics, tokens_in(examples), idle_cause_of_pairs(examples)};
  }

 private:
  PreferenceDataOptions data_{.form = PreferenceForm::pairs};
  DpoOptions loss_;
  ReferenceOptions reference_options_;
  std::optional<ModelId> reference_;
};

}  // namespace

std::unique_ptr<Method> make_dpo() { return std::make_unique<Dpo>(); }

}  // namespace burnish
