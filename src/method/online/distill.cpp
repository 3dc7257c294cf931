#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/strings.h"
#include "method/methods.h"
#include "method/online/online_method.h"
#include "objective/likelihood.h"

namespace burnish {
namespace {

/// On-policy distillation (Agarwal et al., 2024): move towards a teacher's distribution at each token that the student
/// draws.
class Distill final : public OnlineMethod {
 public:
  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Distill>(*this); }
  [[nodiscard]] Traits traits() const override { return online_traits(1e-6, "loss"); }

  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override {
    PromptDataOptions data = online_.data;
    if (sampled_share_ < 1) data.answer_length = online_.sampling.max_new_tokens;
    return load_prompt_data(data, formatter, request);
  }

  void declare(OptionTable& table) override {
    table.section("Teacher");
    table.option("teacher_model_name_or_path", teacher_.name, "A model or an adapter, with the student's vocabulary.")
        .alias("teacher_model");
    table.option("teacher_model_revision", teacher_.revision, "Its branch, tag or commit on the hub.");
    table.refuse("teacher_model_init_kwargs", {"{}"}, "The teacher has the job's dtype and quantisation.");
    table.section("Loss");
    table.option("beta", beta_, "0 is the forward KL divergence, 1 the reverse, and anything between a mixture.")
        .at_least(0)
        .at_most(1);
    table.option("lmbda", sampled_share_, "The share of rows that are sampled. The others bring their own answers.")
        .at_least(0)
        .at_most(1);
    table.refuse("seq_kd", {"false"}, "Give each row the teacher's answer as its completion, and pass --lmbda 0.");
    for (const char* name :
         {"max_tool_calling_iterations", "vllm_importance_sampling_cap", "vllm_importance_sampling_clip_max",
          "vllm_importance_sampling_clip_min", "vllm_importance_sampling_correction", "vllm_importance_sampling_mode"})
      table.without_effect(name);
    online_.data.has_rewards = false;
    online_.sampling = {.max_new_tokens = 512, .temperature = 1};
    online_.declare(table, "max_completion_length");
  }

  void check(const Invocation& call, TrainingOptions& options) override {
    if (teacher_.name.empty() || teacher_.name.starts_with('{')) {
      throw InputError(teacher_.name.empty() ? "there is no teacher." : "a job can have only one teacher.",
                       "Name its folder or hub name with --teacher_model_name_or_path.");
    }
    online_.settle(call, options);
    if (sampled_share_ == 0) {
      call.warn_without_effect({"top_k", "top_p", "min_p", "repetition_penalty", "min_new_tokens", "stop_strings",
                                "stop_token_ids", "log_completions", "num_completions_to_print"},
                               "lmbda is 0");
    }
    options.tuning.beta = beta_;
    // TRL adds no balance loss here.
    if (!options.tuning.balance_weight) options.tuning.balance_weight = 0;
  }

  Json prepare(Job& job) override {
    prepare_sampling(job);
    ModelSpec teacher(find_companion(teacher_, job), nullptr);
    check_reads_alike(teacher, "the teacher", job);
    if (const int64_t own = job.model_spec.config.vocabulary; teacher.config.vocabulary != own) {
      throw InputError(fmt::format("the teacher {} has logits for {}, but the student for {}.", teacher.files.base_name,
                                   counted(teacher.config.vocabulary, "token"), with_commas(own)),
                       "Use a teacher with the student's vocab_size.");
    }
    fit_into(teacher.config);
    job.call.console.note(fmt::format("The teacher is {}.", teacher_.name));
    warn_of_short_teacher(teacher.config, job);
    Json identity = {{"method", "distill"},
                     {"teacher", teacher.fingerprint()},
                     {"beta", beta_},
                     {"lmbda", sampled_share_},
                     {"temperature", online_.sampling.temperature}};
    job.add({OtherModel::Role::teacher, std::move(teacher)});
    return identity;
  }

  StepResult step(Executor& run, Examples rows) override {
    const RandomKey key = sampling_key(run);
    std::vector<Example> prompts;
    std::vector<const Example*> examples;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i]->target_count() == 0) {
        prompts.push_back(*rows[i]);
      } else if (key.with("source").uniform(i) < sampled_share_) {
        prompts.emplace_back(maker().prompt_of(Json::parse(rows[i]->record))).line = rows[i]->line;
      } else {
        examples.push_back(rows[i]);
      }
    }
    Metrics of_samples;
    if (!prompts.empty()) {
      trajectories_ = maker().sample(run, pointers_to(prompts), 1, key);
      if (const StepContext context = run.context(); context.trains && !context.is_dry_run) note_completions();
      of_samples = length_metrics();
      std::ranges::copy(examples_of(trajectories_), std::back_inserter(examples));
    }
    const Metrics metrics = run.forward_backward(batch_of(examples), mean_divergence());
    run.step();
    const bool agrees = std::abs(*metrics.find("loss")) < 1e-7;
    return {metrics + of_samples, tokens_in(examples),
            agrees ? "The student has the teacher's distributions already. Check that they are two models." : ""};
  }

 private:
  void warn_of_short_teacher(const DecoderConfig& teacher, const Job& job) const {
    const std::optional<int64_t> limit = teacher.position_limit();
    if (!limit || sampled_share_ == 0 || online_.data.max_length.value_or(*limit + 2) <= *limit + 1) return;
    int64_t longest = 0;
    for_each_example(job.data,
                     [&](const Example& row) { longest = std::max(longest, row.length() - row.target_count()); });
    if (longest + online_.sampling.max_new_tokens <= *limit + 1) return;
    job.call.console.warn(fmt::format("the teacher has {}, so some completions may end before max_completion_length.",
                                      counted(*limit, "position")));
  }

  ModelOptions teacher_;
  double beta_ = 1;
  double sampled_share_ = 1;
};

}  // namespace

std::unique_ptr<Method> make_distill() { return std::make_unique<Distill>(); }

}  // namespace burnish
