#include "cli/commands/generator.h"

#include <fmt/format.h>

#include "report/progress.h"
#include "text/chat/channels.h"
#include "train/output/model_record.h"
#include "train/planning/planning.h"

namespace burnish {

PromptedModel read_as_trained(const ModelOptions& model, RuntimeOptions& runtime, FormatOptions format,
                              PromptForm& form, const Invocation& call) {
  const ModelFiles files = find_model(model, true, show_downloads(call.console));
  ModelSpec spec(files, nullptr);
  vet_for_model(runtime, spec.config, call.world.all(), call.warner());
  const std::optional<ModelRecord> record = use_as_trained(files, call, [&](OptionTable& table) {
    format.declare(table);
    runtime.quantization.declare(table);
    form.declare(table);
  });
  runtime.quantization = settle_quantization(runtime.quantization, spec, call);
  format.decoder_start = decoder_start_in(files.base);
  Formatter formatter(files.tokenizer, format);
  const bool names_template =
      call.table.given("template") || call.table.given("chat_template_path") || call.table.given("chat_template");
  if (!form.asks_in_chat && !names_template && record && record->trained_on_chats == false) {
    form.asks_in_chat = false;
    if (formatter.has_chat_template())
      call.console.note(
          "The model was tuned on plain text, so a question is not made a turn. --use_chat_template does that.");
  }
  return {std::move(spec), std::move(formatter)};
}

void declare_use_of_template(OptionTable& table, std::optional<bool>& asks_in_chat) {
  table.option("use_chat_template", asks_in_chat,
               "Whether a question is a user's turn or plain text. When unset, as in the model's training; if that is "
               "not known, a turn if the model has a chat template.");
}

Generator::Generator(const Generator& base, const std::string& adapter, const Invocation& call, PromptForm& form)
    : model_(base.model_),
      runtime_(base.runtime_),
      format_(base.format_),
      sampling_(base.sampling_),
      stops_(base.stops_),
      seed_(base.seed_),
      uses_template_(base.uses_template_) {
  model_.name = base.model_spec_->files.base_name;
  model_.revision = base.model_spec_->files.base_revision.value_or(model_.revision);
  model_.adapter = adapter;
  read_model(call, form);
  if (runtime_.quantization.name() == base.runtime_.quantization.name()) return;
  throw InputError(fmt::format("the adapter {} was trained on a base with quantisation {}, but the base has {}.",
                               adapter, runtime_.quantization.name(), base.runtime_.quantization.name()),
                   "Say which all are to have, as with --load_in_4bit true or --load_in_4bit false.");
}

void Generator::declare(OptionTable& table, const std::function<void()>& declare_data) {
  table.section("Model");
  model_.declare(table);
  runtime_.declare(table);
  table.section("Data");
  declare_data();
  format_.declare(table);
  declare_use_of_template(table, uses_template_);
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

void Generator::prepare(const Invocation& call, PromptForm& form) {
  runtime_.check();
  start_device(runtime_, call);
  note_arithmetic(runtime_, call);
  if (sampling_.temperature == 0 && (sampling_.top_k > 0 || sampling_.top_p < 1 || sampling_.min_p > 0)) {
    call.console.warn("top_k, top_p and min_p have no effect, since temperature is 0.");
  }
  read_model(call, form);
}

void Generator::read_model(const Invocation& call, PromptForm& form) {
  form.asks_in_chat = uses_template_;
  auto [spec, formatter] = read_as_trained(model_, runtime_, format_, form, call);
  config_ = spec.config;
  stops_.apply(model_spec_.emplace(std::move(spec)), formatter_.emplace(std::move(formatter)), sampling_);
}

void Generator::load(int64_t longest_prompt, const Invocation& call, std::span<Generator* const> adapters) {
  const int size = call.world.all().size();
  const Ranks ranks = arrange_ranks(call.world, placement_.stages(size, std::ssize(model_spec_->model.blocks) - 2),
                                    runtime_, call.warner());
  JobProfile profile{.runtime = runtime_, .placement = placement_, .models = {{&*model_spec_}}};
  for (const Generator* other : adapters) profile.models.push_back({&*other->model_spec_});
  // A limit far beyond any answer is no reason to refuse a job.
  Sampling sampling = sampling_;
  sampling.max_new_tokens = std::min<int64_t>(sampling.max_new_tokens, 1024);
  const Example prompt = placeholder_rows(RowKind::plain, /*are_prompts=*/true, longest_prompt, config_).rows[0][0];
  profile.calls.push_back(
      {.verb = PlannedCall::Verb::sample, .batch = {profile.keep({prompt})}, .per_step = 1, .sampling = &sampling});

  const Cluster cluster = cluster_of(profile, ranks, call.world);
  Plan plan = choose_plan(profile, cluster);
  refuse_unless_it_fits(plan, profile, cluster, nullptr);
  connect_mesh(plan.placement.ranks, call.world, runtime_, call.warner());
  if (size > 1) call.console.note(fmt::format("Layout: {}.", plan.describe()));
  limits_ = {plan.free_bytes, *plan.engine.micro_batch_tokens};
  policy_.emplace(*std::exchange(model_spec_, {}), runtime_, profile.optimizer, RandomKey(seed_), plan);
  for (Generator* other : adapters)
    other->policy_.emplace(*std::exchange(other->model_spec_, {}), runtime_, profile.optimizer, RandomKey(seed_), plan,
                           &*policy_);
}

SamplerSettings Generator::settings() {
  return {.limits = limits_, .on_retry = [this] { ++limits_.halvings; }};
}

std::string Generator::text_of(const Completion& completion) const {
  return chat::readable_reply(formatter_->tokenizer(), sampling_.without_stop(completion.tokens));
}

Json Generator::message_of(const Completion& completion) const {
  const auto reply = chat::read_channels(formatter_->tokenizer(), sampling_.without_stop(completion.tokens));
  Json message = {{"role", "assistant"}, {"content", reply ? reply->content : text_of(completion)}};
  if (reply && !reply->reasoning.empty()) message["thinking"] = reply->reasoning;
  return message;
}

Json Generator::json_of(const Completion& completion) const {
  const Json message = message_of(completion);
  Json line = {{"completion", message["content"]}, {"completion_ids", completion.tokens}};
  line["finish_reason"] = completion.ended ? "stop" : "length";
  if (message.contains("thinking")) line["thinking"] = message["thinking"];
  return line;
}

}  // namespace burnish
