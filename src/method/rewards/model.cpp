#include <map>

#include <fmt/format.h>

#include "data/forms/chat_forms.h"
#include "method/rewards/source.h"
#include "report/progress.h"
#include "train/output/model_record.h"

namespace burnish {
namespace {

class ModelReward final : public RewardSource {
 public:
  ModelReward(const ModelFiles& files, bool passes_bare_text, Job& job, const Splits& prompts)
      : job_(job),
        is_foreign_(!ModelRecord::of(files)),
        reads_bare_text_(is_foreign_ && passes_bare_text),
        model_(job.add({OtherModel::Role::reward, ModelSpec(files, nullptr, Head::score)})),
        config_(job.other_models.back().spec.config),
        formatter_(job.assumed ? Formatter()
                               : Formatter(files.tokenizer, {.skipped_pad = skipped_pad(files, /*saves_config=*/false),
                                                             .now = job.formatter.now()})) {
    name = (files.adapter ? canonical(*files.adapter) : Path(files.base_name)).filename();
    if (job.assumed) return;
    // A template or an EOS that it lacks is found out before any weight is read.
    for (const Dataset* data : {&prompts.train, prompts.eval ? &*prompts.eval : nullptr}) {
      if (data != nullptr && !data->rows.empty()) static_cast<void>(read({.example = data->rows[0][0]}));
    }
  }

  [[nodiscard]] bool is_model() const override { return true; }

  RewardColumn score(Executor& run, Trajectories rollouts) override {
    // Each text runs whole. A shared prompt would round by the layout, and dividing by a group's spread magnifies that.
    const auto values_of = [&](Examples sequences) {
      return run.score({.examples = sequences, .scored = Scored::last_token}, model_)[Score::value];
    };
    if (run.context().is_dry_run) {
      // There is no text, so the policy's tokens stand for this model's own.
      values_of(examples_of(rollouts));
      return {};
    }
    std::vector<Example> examples;
    // Equal texts are scored once. Otherwise a group of them would have its rounding for advantages.
    std::map<std::vector<TokenId>, int64_t> seen;
    std::vector<int64_t> places;
    for (const Trajectory& rollout : rollouts) {
      Example example = read(rollout);
      example.is_target.resize(example.tokens.size());
      const auto [entry, is_new] = seen.emplace(example.tokens, examples.size());
      if (is_new) examples.push_back(std::move(example));
      places.push_back(entry->second);
    }
    const Tensor scores_S = values_of(pointers_to(examples)).index_select(0, at::tensor(places, at::kLong));
    if (!scores_S.isfinite().all().item<bool>()) {
      throw Error(fmt::format("the reward model {} gives a score that is not finite.", name),
                  "Its weights are damaged, or too large for this --dtype.");
    }
    return {{scores_S.const_data_ptr<double>(), scores_S.const_data_ptr<double>() + scores_S.numel()}};
  }

 private:
  /// By itself, a completion may decode without the space that it starts with.
  [[nodiscard]] std::string continuation(const Trajectory& rollout) const {
    const Tokenizer& tokenizer = job_.formatter.tokenizer();
    const std::span<const TokenId> tokens = rollout.example.tokens;
    const std::string before = tokenizer.decode(rollout.before_answer(), Specials::without);
    const bool lost_space = tokenizer.decode(tokens, Specials::without).starts_with(before + " " + rollout.text);
    return lost_space && !rollout.text.empty() ? " " + rollout.text : rollout.text;
  }

  [[nodiscard]] std::vector<TokenId> answered(const Conversation& chat, const Trajectory& rollout) const {
    // The policy may write anything, so the template is free to cut it.
    const auto with = [&](const Messages& more) {
      return formatter_.chats().whole(chat.followed_by(more), chat.messages.size() + more.size());
    };
    const Messages last_turn = {{.role = "assistant", .content = rollout.text}};
    if (rollout.messages.empty()) return with(last_turn);
    try {
      return with(messages_field({{"completion", messages_of(rollout)}}, "completion"));
    } catch (const InputError&) {
      // Its template cannot write those calls or results.
      return with(last_turn);
    }
  }

  [[nodiscard]] Example read(const Trajectory& rollout) const {
    const Json row = row_of(rollout);
    Example example;
    try {
      if (row["prompt"].is_string()) {
        const std::string text = row["prompt"].get<std::string>() + continuation(rollout);
        example.tokens = reads_bare_text_ ? formatter_.tokenizer().encode(text, Specials::without)
                                          : formatter_.encode_document(text);
      } else if (formatter_.has_chat_template()) {
        Conversation chat = conversation_field(row, "prompt");
        // TRL shows a reward model no tools.
        if (is_foreign_) chat.tools = nullptr;
        example.tokens = answered(chat, rollout);
      } else {
        throw InputError("the prompts are chats, but it has no chat template.",
                         "Put the one that it was trained with in its folder, as chat_template.jinja.");
      }
      example.tokens = formatter_.to_score(std::move(example.tokens)).tokens;
      // The end has the completion, and the position that is scored.
      const int64_t excess = example.length() - config_.position_limit().value_or(example.length());
      if (excess > 0) example.tokens.erase(example.tokens.begin(), example.tokens.begin() + excess);
      config_.check_fits(example);
    } catch (const InputError& error) {
      throw error.at("the reward model " + name);
    }
    return example;
  }

  const Job& job_;
  bool is_foreign_;
  bool reads_bare_text_;
  ModelId model_;
  DecoderConfig config_;
  Formatter formatter_;
};

}  // namespace

std::unique_ptr<RewardSource> model_reward(const std::string& name, const RewardSetup& setup) {
  Job& job = setup.job;
  return std::make_unique<ModelReward>(find_model({.name = name}, !job.assumed, show_downloads(job.call.console)),
                                       setup.options.passes_bare_text, job, setup.data);
}

}  // namespace burnish
