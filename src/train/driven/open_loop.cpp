#include "train/driven/open_loop.h"

#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/examples/prompts.h"
#include "train/agreement.h"
#include "train/evaluation.h"
#include "train/trainer.h"

namespace burnish {
namespace {

/// The trainer's verbs, less the update. That comes later, so a method's examples may not last until then.
class WithoutUpdate final : public Executor {
 public:
  WithoutUpdate(Trainer& trainer, std::deque<std::vector<Example>>& kept) : trainer_(trainer), kept_(kept) {}

  [[nodiscard]] StepContext context() const override { return trainer_.context(); }
  std::vector<Completion> sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                 Dialogue* dialogue) override {
    return trainer_.sample(prompts, samples, sampling, key, dialogue);
  }
  Scores score(const Batch& batch, ModelId model, std::optional<RandomKey> dropout_key) override {
    return trainer_.score(batch, model, dropout_key);
  }
  Metrics forward_backward(const Batch& batch, const Objective& objective, ModelId model) override {
    std::vector<Example>& copies = kept_.emplace_back();
    for (const Example* example : batch.examples) copies.push_back(*example);
    const std::vector<const Example*> examples = pointers_to(copies);
    Batch lasting = batch;
    lasting.examples = examples;
    return trainer_.forward_backward(lasting, objective, model);
  }

 private:
  Trainer& trainer_;
  std::deque<std::vector<Example>>& kept_;
};

/// A loss that has this value, and these slopes in one kind of score.
Objective loss_with_slopes(double value, Score kind, const Tensor& slopes_N) {
  const auto loss = [=](const Scores& scores, const StepCounts&) {
    const Tensor x_N = scores[kind];
    const double share = static_cast<double>(x_N.numel()) / static_cast<double>(slopes_N.numel());
    return ((x_N - x_N.detach()) * scores.of_positions(slopes_N)).sum() + value * share;
  };
  return {.loss = loss, .form = kind == Score::log_prob ? Objective::Form::linear : Objective::Form::separable};
}

std::vector<double> numbers_in(const Tensor& x_N) {
  const Tensor dense_N = x_N.contiguous();
  return {dense_N.const_data_ptr<double>(), dense_N.const_data_ptr<double>() + dense_N.numel()};
}

}  // namespace

std::unique_ptr<OpenLoop> Method::open_loop(Trainer& trainer, const Job& job) {
  return std::make_unique<OpenLoop>(trainer, *this, job);
}

OpenLoop::OpenLoop(Trainer& trainer, Method& method, const Job& job)
    : trainer_(trainer), job_(job), ranks_(job.call.world.all()), method_(method) {}

void OpenLoop::run() {
  const DeferredSignals signals;
  serve({{"result", {{"step", trainer_.context().steps_done}, {"has_reference", job_.reference() != nullptr}}}},
        "close", &signals);
  close();
  if (has_gradients()) job_.call.console.warn("no step followed the last forward_backward, so the result lacks it.");
  trainer_.save();
}

Json OpenLoop::pause(const Json& event) { return serve({{"result", event}}, "go_on", nullptr)["go_on"]; }

Json OpenLoop::serve(Json answer, const char* last, const DeferredSignals* signals) {
  while (true) {
    if (ranks_.rank() == 0) job_.call.driver->channel.send(to_line(answer));
    Json request = next_request(signals);
    if (request.contains(last)) return request;
    try {
      const auto work = [&] { answer = {{"result", answer_to(request)}}; };
      signals != nullptr ? trainer_.saving_on_failure(work) : work();
    } catch (const InputError& error) {
      answer = {{"error", error.what()}};
    }
  }
}

/// When the driver has gone, a signal follows.
Json OpenLoop::next_request(const DeferredSignals* signals) {
  Channel& channel = job_.call.driver->channel;
  for (bool is_busy = true;; is_busy = work_meanwhile()) {
    if (signals != nullptr) trainer_.stop_if_signalled(*signals);
    Json request = from_leader(ranks_, [&] {
      const std::optional<std::string> line = channel.receive(is_busy ? 0 : 200);
      // A driver that hangs up may leave half a line.
      if (channel.has_ended()) return signals != nullptr ? Json() : Json{{"go_on", nullptr}};
      return line ? parse_json(*line, "a request") : Json();
    });
    if (!request.is_null()) return request;
  }
}

Json OpenLoop::answer_to(const Json& request) {
  if (request.contains("serve") || request.contains("score") || request.contains("step"))
    throw InputError("only ppo, grpo and rloo take rollouts.", "Pass rows to forward, forward_backward or step.");
  if (request.contains("log")) return log(metrics_from(request["log"]));
  if (request.contains("encode"))
    return job_.formatter.tokenizer().encode(field<std::string>(request, "encode"), Specials::without);
  if (request.contains("generate")) {
    Json rollouts = generate(request, draws_);
    ++draws_;
    return rollouts;
  }
  if (request.contains("forward")) return forward(request);
  if (request.contains("forward_backward")) return forward_backward(request);
  if (request.contains("update")) return update();
  if (request.contains("evaluate")) return evaluate(request);
  return save(field<std::string>(request, "save", job_.options.output.folder));
}

std::vector<Example> OpenLoop::examples_in(const Json& request) const {
  if (!has(request, "rows")) throw InputError("this method takes rows, and no rollouts.");
  if (request["rows"].empty()) throw InputError("there are no rows.");
  std::string lines;
  for (const Json& row : request["rows"]) lines += to_line(row) + "\n";
  const DataRequest wanted{.need = Need::evaluation, .given = Bytes(std::move(lines))};
  const Dataset rows = method_.load_data(job_.formatter, wanted).eval.value();
  check_rows_fit(rows, trainer_.models().policy().config());
  // The rows of a loss of the user's own have come before.
  if (!has(request, "slopes") && member(request, "forward") != "reference") show_notes(rows, job_.call.console);
  std::vector<Example> examples = examples_of(rows);
  std::ranges::stable_sort(examples, {}, &Example::line);
  return examples;
}

Score OpenLoop::kind_of_score() const {
  if (job_.options.tuning.beta) {
    throw InputError("a student's head gives its divergence from the teacher, and no log-probs.",
                     "Write your own loss for a trainer of another method.");
  }
  return method_.traits().head == Head::score ? Score::value : Score::log_prob;
}

Batch OpenLoop::batch_of(Examples examples) const {
  if (method_.traits().rows != RowKind::pair) return Batch{examples}.with_chats_grouped();
  return {examples, 2, kind_of_score() == Score::value ? Scored::last_token : Scored::targets};
}

Json OpenLoop::forward(const Json& request) {
  const Score kind = kind_of_score();
  const std::string purpose = request["forward"];
  ModelId model = ModelId::policy;
  if (purpose == "reference") {
    if (job_.reference() == nullptr) {
      throw InputError("the job has no reference model.", "Use dpo or kto, or an online method with a KL penalty.");
    }
    model = static_cast<ModelId>(1 + (job_.reference() - job_.other_models.data()));
  }
  const std::vector<Example> examples = examples_in(request);
  const std::vector<const Example*> pointers = pointers_to(examples);
  const Batch batch = batch_of(pointers);
  // The gradient that comes back is of these very scores, with their dropout.
  const Tensor scores_N =
      trainer_.score(batch, model, purpose == "loss" ? trainer_.context().dropout_key : std::nullopt)[kind];
  Json all = Json::array();
  for (int64_t first = 0; const Example& example : examples) {
    const int64_t count = batch.scored_in(example);
    all.push_back({{"row", example.line - 1}, {"scores", numbers_in(scores_N.narrow(0, first, count))}});
    first += count;
  }
  return all;
}

StepResult OpenLoop::differentiate(Examples examples) {
  WithoutUpdate run(trainer_, examples_);
  return method_.step(run, examples);
}

StepResult OpenLoop::follow_slopes(Examples examples, const Json& request) {
  const Batch batch = batch_of(examples);
  const Tensor slopes_N = at::tensor(request["slopes"].get<std::vector<double>>(), at::kDouble);
  require(slopes_N.numel() == batch.counts().targets(), "there is a slope for each score");
  const Objective loss = loss_with_slopes(request["loss"], kind_of_score(), slopes_N);
  return {WithoutUpdate(trainer_, examples_).forward_backward(batch, loss, ModelId::policy) +
              metrics_from(request["metrics"]),
          tokens_in(examples)};
}

Json OpenLoop::forward_backward(const Json& request) {
  require_step();
  const std::vector<Example> examples = examples_in(request);
  const std::vector<const Example*> pointers = pointers_to(examples);
  const StepResult result = has(request, "slopes") ? follow_slopes(pointers, request) : differentiate(pointers);
  metrics_.add(without_nans(result.metrics));
  tokens_ += result.tokens;
  return to_json(result.metrics);
}

Json OpenLoop::update() {
  if (!has_gradients()) throw InputError("there is no gradient to step on.", "Call forward_backward first.");
  const Metrics metrics = trainer_.train_step([&] {
    trainer_.step();
    return StepResult{std::exchange(metrics_, {}).means(), std::exchange(tokens_, 0)};
  });
  examples_.clear();
  trainer_.checkpoint_if_due();
  return end_step(to_json(metrics));
}

Json OpenLoop::evaluate(const Json& request) {
  const StepContext context = trainer_.context();
  if (!has(request, "rows")) {
    if (!job_.evaluates()) throw InputError("the job has no evaluation rows.", "Pass some to evaluate.");
    return to_json(evaluate_models(method_, job_, trainer_.models(), context.steps_done, context.total_steps));
  }
  Evaluator evaluator(trainer_.models(), context.steps_done, context.total_steps);
  const std::vector<Example> examples = OpenLoop::examples_in(request);
  return to_json(without_nans(method_.clone()->step(evaluator, pointers_to(examples)).metrics, "eval_"));
}

/// The answers are greedy, as those of `burnish generate` are by default.
Json OpenLoop::generate(const Json& request, int64_t /*earlier_calls*/) {
  if (method_.traits().head == Head::score) throw InputError("a reward model writes no answer.", "Call forward.");
  if (field<int64_t>(request, "samples", 1) != 1)
    throw InputError("this method gives one greedy answer to each prompt.", "Leave num_generations out.");
  Sampling sampling;
  sampling.max_new_tokens = field(request, "longest", sampling.max_new_tokens);
  if (sampling.max_new_tokens < 1) throw InputError("max_new_tokens must be at least 1.");
  const DecoderConfig& config = trainer_.models().policy().config();
  if (const auto limit = config.position_limit()) sampling.max_length = *limit + 1;
  sampling.stop_tokens = trainer_.stop_tokens();
  std::vector<Example> prompts;
  for (const Json& row : request["generate"]) {
    try {
      Example prompt = make_prompt(row, {}, job_.formatter);
      config.check_fits(prompt);
      prompts.push_back(std::move(prompt));
    } catch (const InputError& error) {
      throw error.at(fmt::format("prompt {}", prompts.size() + 1));
    }
  }
  Json all = Json::array();
  if (prompts.empty()) return all;
  for (const Completion& completion : trainer_.sample(pointers_to(prompts), 1, sampling, RandomKey(0), nullptr)) {
    const Example& prompt = prompts[all.size()];
    all.push_back(
        {{"prompt", Json::parse(prompt.record)["prompt"]},
         {"prompt_ids", prompt.tokens},
         {"completion", job_.formatter.tokenizer().decode(sampling.without_stop(completion.tokens), Specials::without)},
         {"completion_ids", completion.tokens},
         {"logprobs", nullptr},
         {"ended", completion.ended}});
  }
  return all;
}

/// Users pass on what `step` returned, which has its line already.
Json OpenLoop::log(const Metrics& metrics) {
  Metrics line;
  for (const auto& [name, value] : metrics) {
    if (last_step_.value(name, Json()) == Json(value)) continue;
    if (name == "step" || name == "loss") {
      throw InputError(fmt::format("the metric {} marks the trainer's own lines.", in_quotes(name)),
                       "Give it another name.");
    }
    line.add(name, value);
  }
  if (line.begin() != line.end()) trainer_.log(line);
  return {};
}

Json OpenLoop::save(const std::string& folder) {
  trainer_.save({folder, job_.options.output.overwrite || saved_.contains(folder)});
  saved_.insert(folder);
  return folder;
}

bool OpenLoop::is_at_end() const { return trainer_.context().steps_done >= trainer_.context().total_steps; }

void OpenLoop::require_step() const {
  if (!is_at_end()) return;
  throw InputError(fmt::format("all {} of the job are taken.", counted(trainer_.context().total_steps, "step")),
                   "Raise max_steps.");
}

Json OpenLoop::end_step(Json metrics) {
  metrics["step"] = trainer_.context().steps_done;
  draws_ = 0;
  return last_step_ = std::move(metrics);
}

}  // namespace burnish
