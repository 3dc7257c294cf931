#include "method/online/rollout_maker.h"

#include <fmt/format.h>

#include "core/strings.h"
#include "method/agents/tool_loop.h"
#include "method/rewards/python.h"

namespace burnish {

RolloutMaker::RolloutMaker(OnlineOptions options, const Job& job, PythonHosts& hosts, Toolbox* toolbox)
    : options_(std::move(options)), job_(job), toolbox_(toolbox) {
  Sampling& sampling = options_.sampling;
  sampling.max_length = options_.data.max_length;
  sampling.has_turns = toolbox != nullptr;
  fit_into(job.model_spec.config);
  if (toolbox != nullptr && job.model_spec.config.encoder)
    throw InputError("an encoder-decoder cannot take turns with tools.", "Use a decoder, or write a rollout_func.");
  if (job.assumed) return;

  options_.stops.apply(job.model_spec, job.formatter, sampling);
  if (toolbox != nullptr) {
    static_cast<void>(job.formatter.chats());
    sampling.stop_tokens = reader_.emplace(job.formatter, sampling.stop_tokens).stop_tokens();
    if (!toolbox->schemas().empty()) reader_->require_calls();
  }
  if (const std::string& spec = options_.agent.rollout_function; !spec.empty()) {
    function_host_ = &hosts.of({spec});
    function_host_->prepare({[&] { return Json{{"load", spec}}; }, "rollout_func", function_host_->how_to_name_code()});
  }
}

void RolloutMaker::fit_into(const DecoderConfig& config) {
  readers_.push_back(config);
  std::optional<int64_t>& max_length = options_.sampling.max_length;
  // The last token is never read.
  if (const auto limit = config.position_limit()) max_length = std::min(max_length.value_or(*limit + 1), *limit + 1);
}

void RolloutMaker::check_fits(const Example& prompt) const {
  for (const DecoderConfig& config : readers_) config.check_fits(prompt);
}

Example RolloutMaker::prompt_of(const Json& row) const {
  const Json& given = member(row, "prompt");
  Example prompt;
  if (given.is_array() && !given.empty() && std::ranges::all_of(given, &Json::is_number_unsigned)) {
    const auto tokens = given.get<std::vector<TokenId>>();
    Json record = row;
    record["prompt"] = job_.formatter.tokenizer().decode(tokens, Specials::without);
    prompt = job_.formatter.as_prompt(tokens);
    prompt.record = to_line(record);
  } else {
    prompt = make_prompt(row, options_.data.form, job_.formatter);
  }
  options_.data.shorten(prompt);
  if (!options_.data.fits(prompt)) {
    throw InputError(fmt::format("it leaves no room for a completion within max_length {}.", *options_.data.max_length),
                     "Raise max_length, or set max_prompt_length.");
  }
  check_fits(prompt);
  return prompt;
}

std::string RolloutMaker::text_of(const Trajectory& trajectory) const {
  return job_.formatter.tokenizer().decode(sampling().without_stop(trajectory.answer()), Specials::without);
}

std::vector<Trajectory> RolloutMaker::sample(Executor& run, Examples prompts, size_t samples, RandomKey key,
                                             std::optional<int64_t> longest) const {
  Sampling limited = sampling();
  limited.max_new_tokens = std::min(longest.value_or(limited.max_new_tokens), limited.max_new_tokens);
  // A plan takes each rollout for one turn of the greatest length.
  const bool runs_code = !run.context().is_dry_run;
  if (runs_code && function_host_ != nullptr) return call_function(run, prompts, samples, key);
  std::vector<Trajectory> all = runs_code && toolbox_ != nullptr ? draw_with_tools(run, prompts, samples, limited, key)
                                                                 : draw(run, prompts, samples, limited, key);
  // Under LongRoPE, a token may be drawn in a short sequence, and scored in a long one.
  if (job_.options.runtime.samples_as_it_scores() && !readers_[0].short_context()) {
    for (Trajectory& trajectory : all) trajectory.log_probs = trajectory.sampled_log_probs;
  }
  return all;
}

std::vector<Trajectory> RolloutMaker::draw(Executor& run, Examples prompts, size_t samples, const Sampling& sampling,
                                           RandomKey key) const {
  std::vector<Trajectory> all;
  for (const Completion& completion : run.sample(prompts, samples, sampling, key)) {
    const Example& prompt = *prompts[all.size() / samples];
    Trajectory& trajectory = all.emplace_back(Trajectory{.example = prompt, .ended = completion.ended});
    trajectory.add_turn(prompt.tokens, completion.tokens, completion.log_probs);
    if (!run.context().is_dry_run) trajectory.text = text_of(trajectory);
  }
  return all;
}

Example RolloutMaker::observing(const Example& prompt, const std::string& observation) const {
  if (observation.empty()) return prompt;
  Json row = Json::parse(prompt.record);
  Json& content = row["prompt"].back()["content"];
  content = (content.is_string() ? content.get<std::string>() : to_line(content)) + observation;
  // The prompt has their text already.
  for (const char* column : {"system", "history"}) row.erase(column);
  Example longer;
  try {
    longer = prompt_of(row);
  } catch (const InputError& error) {
    throw CleanFailure("the prompt that an environment's reset gives cannot be used: " + error.problem(),
                       error.remedy());
  }
  Json record = Json::parse(prompt.record);
  record["prompt"] = std::move(row["prompt"]);
  longer.record = to_line(record);
  longer.line = prompt.line;
  return longer;
}

std::vector<Trajectory> RolloutMaker::draw_with_tools(Executor& run, Examples prompts, size_t samples,
                                                      const Sampling& sampling, RandomKey key) const {
  const PromptForm& form = options_.data.form;
  std::vector<std::string_view> rows;
  std::vector<Conversation> chats;
  for (const Example* prompt : prompts) {
    rows.insert(rows.end(), samples, prompt->record);
    chats.push_back(chat_of(Json::parse(prompt->record), form));
  }
  const auto [first, observations] = toolbox_->begin(rows);
  ToolLoop loop(*reader_, *toolbox_, options_.agent.most_rounds);
  std::vector<Example> own(rows.size());
  for (size_t i = 0; i < own.size(); ++i) {
    own[i] = observing(*prompts[i / samples], observations[i]);
    loop.add(first + static_cast<int64_t>(i), own[i],
             observations[i].empty() ? chats[i / samples] : chat_of(Json::parse(own[i].record), form),
             most_new_tokens(own[i], sampling, std::nullopt));
  }
  // Environments may give the rollouts of one row different prompts.
  form.has_environment ? run.sample(pointers_to(own), 1, sampling, key, &loop)
                       : run.sample(prompts, samples, sampling, key, &loop);
  std::vector<Trajectory> all = loop.take_trajectories();
  for (int64_t number = first; Trajectory& trajectory : all) {
    trajectory.text = text_of(trajectory);
    if (form.has_environment) trajectory.environment = number++;
  }
  return all;
}

std::vector<Trajectory> RolloutMaker::call_function(Executor& run, Examples prompts, size_t samples,
                                                    RandomKey key) const {
  Json request = {{"rollout", options_.agent.rollout_function},
                  {"prompts", Json::array()},
                  {"state", trainer_state(run)},
                  {"args",
                   {{"num_generations", samples},
                    {"max_completion_length", sampling().max_new_tokens},
                    {"temperature", sampling().temperature},
                    {"seed", job_.options.seed}}},
                  {"tokenizer", job_.formatter.folder().string()}};
  for (const Example* prompt : prompts)
    request["prompts"].insert(request["prompts"].end(), samples, Json::parse(prompt->record)["prompt"]);
  Json said;
  for (uint64_t calls = 0;
       !(said = function_host_->ask({[&] { return request; }, "rollout_func"})).contains("rollouts"); ++calls) {
    try {
      request = {{"result", answer(run, said, 1, key.with(calls), /*is_nested=*/true)}};
    } catch (const InputError& error) {
      request = {{"error", error.what()}};
    }
  }
  std::vector<Trajectory> all;
  try {
    for_items(said["rollouts"], "rollout", [&](const Json& rollout, int64_t number) {
      Example prompt = *prompts[(number - 1) / samples];
      Json row = Json::parse(prompt.record);
      for (const auto& [name, value] : rollout["columns"].items()) {
        if (name != "prompt") row[name] = value;
      }
      prompt.record = to_line(row);
      all.push_back(trajectory_from(rollout, prompt, run.context().steps_done));
    });
  } catch (const InputError& error) {
    throw CleanFailure("rollout_func: " + error.problem(), "Correct the function.");
  }
  return all;
}

}  // namespace burnish
