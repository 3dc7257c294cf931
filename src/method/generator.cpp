#include "method/generator.h"

#include <fmt/format.h>

#include "method/quantized_base.h"
#include "report/progress.h"

namespace burnish {

void Generator::declare(OptionTable& table, const std::function<void()>& declare_data) {
  table.section("Model");
  model_.declare(table);
  runtime_.declare(table);
  table.section("Data");
  declare_data();
  format_.declare(table);
  table.section("Sampling");
  table.option("max_new_tokens", sampling_.max_new_tokens, "The most tokens of a completion.")
      .at_least(1)
      .at_most(1 << 24);
  table.option("temperature", sampling_.temperature, "Divides the logits; 0 always takes the likeliest token.")
      .at_least(0);
  sampling_.declare(table);
  stops_.declare(table);
  table.option("seed", seed_, "Decides the draws.");
  table.section("Layout");
  placement_.declare(table, /*trains=*/false);
}

void Generator::prepare(const Invocation& call) {
  runtime_.check();
  if (sampling_.temperature == 0 && (sampling_.top_k > 0 || sampling_.top_p < 1 || sampling_.min_p > 0)) {
    call.console.warn("top_k, top_p and min_p have no effect, since temperature is 0.");
  }
  const ModelFiles files = find_model(model_, true, show_downloads(call.console));
  config_ = blueprint_.emplace(files, nullptr).config;
  runtime_.quantization = settle_quantization(runtime_.quantization, *blueprint_, call);
  format_.decoder_start = decoder_start_in(files.base);
  stops_.apply(*blueprint_, formatter_.emplace(files.tokenizer, format_), sampling_);
}

void Generator::load(int64_t longest_prompt, const Invocation& call) {
  const int size = call.world.all().size();
  const Ranks ranks = arrange_ranks(call.world, placement_.stages(size, std::ssize(blueprint_->model.blocks) - 2));
  const Optimizer none;
  const EngineOptions engine;
  const Demand demand{.blueprint = *blueprint_,
                      .runtime = runtime_,
                      .optimizer = none,
                      .engine = engine,
                      .tokens = longest_prompt,
                      .longest = longest_prompt + sampling_.max_new_tokens,
                      .sampled = sampling_.most_running};
  const Plan plan = choose_plan(placement_, demand, ranks, Budget::agree(placement_, runtime_.device(), call.world));
  if (size > 1) call.console.note(fmt::format("Layout: {}.", plan.describe()));
  free_bytes_ = plan.free_bytes / 5 * 4;
  policy_.emplace(*std::exchange(blueprint_, {}), runtime_, none, RandomKey(seed_), plan);
}

std::vector<Completion> Generator::complete(Examples prompts, SamplerSettings settings) {
  settings.free_bytes = free_bytes_;
  return burnish::complete(*policy_, prompts, sampling_, RandomKey(seed_).with("sampling"), settings);
}

std::string Generator::text_of(const Completion& completion) const {
  return formatter_->tokenizer().decode(sampling_.without_stop(completion.tokens), Specials::without);
}

std::string Generator::json_of(const Completion& completion) const {
  return to_line({{"completion", text_of(completion)}, {"completion_ids", completion.tokens}});
}

}  // namespace burnish
