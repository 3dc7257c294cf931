#include "method/preference/reward.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "objective/bradley_terry.h"
#include "train/offline.h"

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
  bool ends_rows = false;
  for_each_example(job.data, [&](const Example& example) { ends_rows = ends_rows || example.tokens.back() == pad; });
  config["pad_token_id"] = ends_rows ? Json() : Json(*pad);
  if (!ends_rows) return;
  job.call.console.warn(
      fmt::format("rows end with the pad token {}, which transformers would skip when it scores them.\n"
                  "So the saved config has no pad_token_id. For batches there, name an unused token in --pad_token.",
                  in_quotes(job.formatter.tokenizer().token(*pad))));
}

}  // namespace

void Reward::declare_method(OptionTable& table) {
  table.section("Loss");
  table.option("center_rewards_coefficient", centring_, "The weight of a penalty that keeps the mean reward near 0.")
      .at_least(0);
  data_.declare(table);
}

void Reward::check(const Invocation& call, TrainingOptions& /*options*/) {
  if (call.table.given("preview_prompt")) {
    throw InputError("preview_prompt is set, but a reward model writes no answer.", "Use `burnish score` instead.");
  }
}

std::unique_ptr<Method> Reward::method_for(Job& job) const {
  if (!job.options.tuning.frozen && !job.assumed) settle_pad_token(job);
  return make_method(
      {.identity = {{"method", "reward"}},
       .group_size = 2,
       .scored = Scored::last_token,
       .objective =
           [this](const Step& step) { return bradley_terry(step.batch.column_S(&Example::margin), centring_); }},
      job);
}

}  // namespace burnish
