#include "data/examples/sft_data.h"
#include "method/methods.h"
#include "objective/likelihood.h"

namespace burnish {
namespace {

/// Supervised fine-tuning: raise the likelihood of each row's targets.
class Sft final : public Method {
 public:
  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Sft>(*this); }
  [[nodiscard]] Traits traits() const override { return {.takes_encoder = true}; }
  [[nodiscard]] RowSource row_source() const override { return {data_.splits, data_.max_length}; }
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override {
    return load_sft_data(data_, formatter, request);
  }

  void declare(OptionTable& table) override {
    table.choice("loss_type", dynamic_, {{"nll", false}, {"chunked_nll", false}, {"dft", true}},
                 "The targets' negative log-likelihood, or dynamic fine-tuning.");
    table.option("label_smoothing_factor", smoothing_, "The share of each target that is spread over all tokens.")
        .at_least(0)
        .below(1);
    data_.declare(table);
  }

  void check(const Invocation& /*call*/, TrainingOptions& /*options*/) override {
    if (dynamic_ && smoothing_ > 0)
      throw InputError("label_smoothing_factor does not go with loss_type dft.", "Leave one of them out.");
  }

  Json prepare(Job& /*job*/) override { return {{"method", "sft"}, {"loss_type", dynamic_ ? "dft" : "nll"}}; }

  StepResult step(Executor& run, Examples examples) override {
    const Objective loss = dynamic_ ? dynamic_fine_tuning() : negative_log_likelihood();
    const Batch batch{.examples = examples, .label_smoothing = smoothing_};
    const Metrics metrics = run.forward_backward(batch.with_chats_grouped(), loss);
    run.step();
    return {metrics, tokens_in(examples)};
  }

 private:
  SftDataOptions data_;
  bool dynamic_ = false;
  double smoothing_ = 0;
};

}  // namespace

std::unique_ptr<Method> make_sft() { return std::make_unique<Sft>(); }

}  // namespace burnish
