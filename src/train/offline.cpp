#include "train/offline.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {
namespace {

bool shows_no_preference(Examples pairs) {
  for (size_t i = 0; i < pairs.size(); i += 2) {
    if (pairs[i]->tokens != pairs[i + 1]->tokens) return false;
  }
  return true;
}

class OfflineMethod final : public Method {
 public:
  OfflineMethod(Offline recipe, RandomKey key) : recipe_(std::move(recipe)), key_(key) {
    identity = recipe_.identity;
    reference = std::move(recipe_.reference);
  }

  [[nodiscard]] StepOptions settle_steps(StepOptions steps) override {
    if (steps.batch_size >= recipe_.least_rows_per_step) return steps;
    throw InputError(fmt::format("a step has {}, but this loss compares the rows of a step with each other.",
                                 counted(steps.batch_size, "row")),
                     "Raise --per_device_train_batch_size or --gradient_accumulation_steps. That costs no memory.");
  }

  void list_calls(Examples examples, DryRun& dry_run) const override {
    if (reference) reference->list_calls(examples, dry_run);
    if (recipe_.list_calls) recipe_.list_calls(examples, dry_run);
    dry_run.train(dry_run.policy(), batch_of(examples), recipe_.form);
  }

  StepResult learn(const StepContext& context) override {
    const RandomKey dropout_key = key_.with(context.step);
    StepResult result{context.update(context.examples, [&] {
      const Step step = step_of(context.engine, context.examples, dropout_key);
      return context.engine.forward_backward(step.batch, recipe_.objective(step), dropout_key);
    })};
    // TRL counts a reward model's closing pad tokens too, though no score needs them.
    for (const Example* example : context.examples)
      result.tokens +=
          example->total_length() + (recipe_.scored == Scored::last_token ? std::ssize(example->cut_off) : 0);
    if (recipe_.group_size == 2 && shows_no_preference(context.examples))
      result.idle_cause = "Chosen and rejected were the same in every pair. Check the rows, and max_length.";
    return result;
  }

  Metrics evaluate(Engine& engine, const Dataset& rows) override {
    const std::vector<Example> held = examples_of(rows);
    const std::vector<const Example*> examples = pointers_to(held);
    const Step step = step_of(engine, examples, std::nullopt);
    return engine.evaluate(step.batch, recipe_.objective(step));
  }

 private:
  [[nodiscard]] Batch batch_of(Examples examples) const {
    return Batch{examples, recipe_.group_size, recipe_.scored}.with_chats_grouped();
  }

  Step step_of(Engine& engine, Examples examples, std::optional<RandomKey> dropout_key) {
    Step step{engine, batch_of(examples), dropout_key};
    if (reference) step.reference = reference->scores(examples);
    return step;
  }

  Offline recipe_;
  RandomKey key_;
};

}  // namespace

std::unique_ptr<Method> make_method(Offline recipe, const Job& job) {
  return std::make_unique<OfflineMethod>(std::move(recipe), RandomKey(job.options.seed).with("step"));
}

}  // namespace burnish
