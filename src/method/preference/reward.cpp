#include <fmt/format.h>

#include "core/strings.h"
#include "data/examples/preference_data.h"
#include "method/methods.h"
#include "method/preference/pairs.h"
#include "objective/bradley_terry.h"

namespace burnish {
namespace {

/// transformers scores a sequence at its last token that is not the config's pad token. So a new reward model, which
/// scores the very last, is saved with a pad token only if that ends no row. An adapter has no config to save.
void settle_pad_token(Job& job) {
  if (job.model_spec.tuning.lora || job.options.format.skipped_pad) return;
  Json& config = job.model_spec.config.json;
  const bool keeps_own = has(config, "pad_token_id") && job.options.format.pad_token.empty();
  const std::optional<TokenId> pad = keeps_own ? field<int64_t>(config, "pad_token_id") : job.formatter.pad();
  if (!pad || *pad >= job.model_spec.config.vocabulary) return;
  // The rows of the user's own loop are not known yet.
  bool ends_rows = job.is_open_loop() && std::ranges::count(job.formatter.stop_tokens(), *pad) > 0;
  for_each_example(job.data, [&](const Example& example) { ends_rows = ends_rows || example.tokens.back() == pad; });
  config["pad_token_id"] = ends_rows ? Json() : Json(*pad);
  if (!ends_rows) return;
  job.call.console.warn(
      fmt::format("rows end with the pad token {}, which transformers would skip when it scores them.\n"
                  "So the saved config has no pad_token_id. For batches there, name an unused token in --pad_token.",
                  in_quotes(job.formatter.tokenizer().token(*pad))));
}

/// Trains a scalar head to score a pair's chosen sequence above its rejected one.
class Reward final : public Method {
 public:
  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Reward>(*this); }
  [[nodiscard]] Traits traits() const override {
    return {.head = Head::score, .rows = RowKind::pair, .learning_rate = 1e-4, .disable_dropout = true};
  }
  [[nodiscard]] RowSource row_source() const override { return {data_.splits, data_.max_length}; }
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override {
    return load_preference_data(data_, formatter, request);
  }

  void declare(OptionTable& table) override {
    table.section("Loss");
    table.option("center_rewards_coefficient", centring_, "The weight of a penalty that keeps the mean reward near 0.")
        .at_least(0);
    data_.declare(table);
  }

  void check(const Invocation& call, TrainingOptions& /*options*/) override {
    if (call.table.given("preview_prompt")) {
      throw InputError("preview_prompt is set, but a reward model writes no answer.", "Use `burnish score` instead.");
    }
  }

  Json prepare(Job& job) override {
    if (!job.options.tuning.frozen && !job.assumed) settle_pad_token(job);
    return {{"method", "reward"}};
  }

  StepResult step(Executor& run, Examples examples) override {
    const Batch pairs{.examples = examples, .group_size = 2, .scored = Scored::last_token};
    const Metrics metrics = run.forward_backward(pairs, bradley_terry(pairs.column_S(&Example::margin), centring_));
    run.step();
    // TRL counts the closing pad tokens too, though no score needs them.
    int64_t tokens = tokens_in(examples);
    for (const Example* example : examples) tokens += std::ssize(example->cut_off);
    return {metrics, tokens, idle_cause_of_pairs(examples)};
  }

 private:
  PreferenceDataOptions data_{.form = PreferenceForm::whole_pairs};
  double centring_ = 0;
};

}  // namespace

std::unique_ptr<Method> make_reward() { return std::make_unique<Reward>(); }

}  // namespace burnish
