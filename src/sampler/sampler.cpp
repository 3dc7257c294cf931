#include "sampler/sampler.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/walk.h"
#include "ops/transfers.h"
#include "sampler/decoding_graphs.h"
#include "sampler/folding.h"
#include "sampler/scheduler.h"
#include "store/gathered.h"

namespace burnish {
namespace {

/// The distinct weights of this rank's blocks.
std::vector<Weight> own_weights(const Policy& policy) {
  const auto holders = policy.stages().holders(policy.model());
  std::vector<Weight> weights;
  for (size_t i = 0; i < holders.size(); ++i) {
    if (std::ranges::count(holders[i], policy.placement().ranks.stages.rank()) == 0) continue;
    weights.push_back(policy.model().parameters[i].weight);
  }
  return weights;
}

/// One replica's part of the sampling. Its stages all run the same scheduler, and learn each token from the last.
class Sampler {
 public:
  Sampler(Policy& policy, Examples prompts, const Sampling& sampling, RandomKey key, const SamplerSettings& settings)
      : policy_(policy),
        ranks_(policy.placement().ranks),
        prompts_(prompts),
        sampling_(sampling),
        key_(key),
        settings_(settings),
        short_context_(policy.config().short_context()),
        prefixes_(prompts.size()),
        completions_(prompts.size() * settings.samples) {
    const auto first_of = [&](size_t replica) {
      return first_completion_of(replica, ranks_.replicas.size(), completions_.size());
    };
    for (size_t i = first_of(ranks_.replicas.rank()); i < first_of(ranks_.replicas.rank() + 1); ++i) {
      const Example& prompt = prompt_of(i);
      Prefix& prefix = prefixes_[i / settings.samples];
      prefix.tokens.assign(prompt.tokens.begin(), prompt.tokens.end() - 1);
      prefix.side_input.tokens = prompt.side_input.tokens;
      if (short_context_) prefix.is_long = prompt.length() > *short_context_;
      const int64_t most_tokens = most_new_tokens(prompt, sampling, policy.config().position_limit());
      sequences_.push_back({{.tokens = {prompt.tokens.back()}}, &prefix, i, most_tokens});
    }
  }

  /// None when memory ran out on any rank.
  std::optional<std::vector<Completion>> run() && {
    const SamplerMemory room(policy_.stage_cost(), prompts_, settings_.samples, sampling_,
                             policy_.config().position_limit(), settings_.limits);
    std::optional<Gathered> gathered;
    if (room.gathers) gathered.emplace(policy_.store(), own_weights(policy_));
    if (room.folds) fold_gathered_weights(policy_);
    // All stages must schedule alike.
    Scheduler::Limits limits = room.schedule;
    limits.running = ranks_.stages.least(limits.running);
    std::optional<KvCache> cache(std::in_place);
    for (Pool& pool : limits.pools) {
      pool.pages = ranks_.stages.least(pool.pages);
      cache->rows[pool.kind] = pool.rows();
    }
    const std::vector<KvKind>& kinds = policy_.cost().kv_kinds;
    // Under LongRoPE the keys depend on a sequence's length, and a side input changes them all.
    KeptCache* const kept =
        sequences_.size() == 1 && !short_context_ && !policy_.config().encoder ? settings_.kept : nullptr;
    if (kept != nullptr) kept->offer(*sequences_[0].prefix, kinds);
    Scheduler scheduler(sequences_, limits);

    // Where each lease takes all replicas, one that is done still takes part in the all-gathers.
    const bool in_lockstep = (!gathered || gathered->empty()) && policy_.placement().shards_values();
    const bool weights_stay = (gathered && !gathered->empty()) || !policy_.placement().copies_values();
    std::optional<DecodingGraphs> graphs;
    if (weights_stay && DecodingGraphs::suit(policy_)) graphs.emplace(policy_, *cache);
    const auto only_decodes = [](const Scheduler::Piece& piece) { return piece.draws && piece.tokens.size() == 1; };
    for (bool is_first = true;; is_first = false) {
      const std::vector<Scheduler::Piece> round = cache ? scheduler.next_round() : std::vector<Scheduler::Piece>();
      if (in_lockstep ? ranks_.replicas.all_agree(round.empty()) : round.empty()) break;
      if (kept != nullptr && is_first && !on_all_stages([&] { kept->give(*sequences_[0].prefix, kinds, *cache); })) {
        cache.reset();
        // The other replicas may be waiting for this round's leases.
        run_round({}, cache);
      } else if (graphs && std::ranges::all_of(round, only_decodes)) {
        if (!decode(round, *graphs)) cache.reset();
      } else {
        run_round(round, cache);
      }
      if (short_context_) restart_long_sequences(round, scheduler);
      if (kept != nullptr && cache && !round.empty() && sequences_[0].done &&
          !on_all_stages([&] { kept->take(sequences_[0], kinds, *cache); }))
        *kept = {};
    }
    if (!ranks_.all.all_agree(cache.has_value())) return std::nullopt;
    share_completions();
    return std::move(completions_);
  }

 private:
  [[nodiscard]] const Example& prompt_of(size_t index) const { return *prompts_[index / settings_.samples]; }

  /// Whether each stage had the memory for it.
  [[nodiscard]] bool on_all_stages(const std::function<void()>& work) const {
    return ranks_.stages.all_agree(completes(work));
  }

  /// Under LongRoPE, a sequence that outgrows the original context has other keys for all of its tokens.
  void restart_long_sequences(std::span<const Scheduler::Piece> round, Scheduler& scheduler) {
    for (const Scheduler::Piece& piece : round) {
      Sequence& sequence = *piece.sequence;
      const Prefix& prefix = *sequence.prefix;
      if (!piece.draws || sequence.done || prefix.is_long == true) continue;
      if (std::ssize(prefix.tokens) + std::ssize(sequence.tokens) <= *short_context_) continue;
      const Prefix longer{{.tokens = prefix.tokens}, {prefix.side_input.tokens, true}, 0, true};
      scheduler.restart(sequence, long_prefixes_.try_emplace(&prefix, longer).first->second);
    }
  }

  void lay_out(const Scheduler::Piece& piece, LayoutBuilder& builder) const {
    const auto& [sequence, owner, tokens, draws] = piece;
    const Prefix& prefix = *sequence->prefix;
    const int64_t prefix_length = owner == sequence ? std::ssize(prefix.tokens) : 0;
    const int64_t position = prefix_length + owner->cached - std::ssize(tokens);
    const size_t segment = (owner->is_side_input ? builder.side() : builder)
                               .add({.tokens = tokens, .is_long = prefix.is_long, .cached = position});
    if (draws) builder.sample_after(segment);

    const std::vector<KvKind>& kinds = policy_.cost().kv_kinds;
    for (size_t pool = 0; pool < kinds.size(); ++pool) {
      const KvKind kind = kinds[pool];
      if (kind.is_recurrent) {
        // Its first tokens of its own start from the state after its prefix.
        const CachedTokens& before = position > prefix_length ? *owner : prefix;
        builder.continue_state(position > 0 ? std::optional(before.pages[pool].held[0]) : std::nullopt,
                               owner->pages[pool].held[0]);
        continue;
      }
      const int64_t first_seen = position - kind.window + 1;
      std::vector<Run> rows;
      if (kind.of_side_input) {
        prefix.side_input.add_rows(pool, 0, 0, rows);
      } else if (!owner->is_side_input) {
        prefix.add_rows(pool, 0, first_seen, rows);
        if (owner == sequence) sequence->add_rows(pool, prefix_length, first_seen, rows);
      }
      if (kind.of_side_input == owner->is_side_input) builder.write_cache(kind, rows, position);
      if (!owner->is_side_input) builder.read_cache(kind, segment, std::move(rows));
    }
  }

  /// A round is cut into a pass for each stage, so that all stages work at once. When memory runs out on any of them,
  /// all drop their cache.
  void run_round(std::span<const Scheduler::Piece> round, std::optional<KvCache>& cache) {
    std::vector<Sequence*> drawing;
    for (const Scheduler::Piece& piece : round) {
      if (piece.draws) drawing.push_back(piece.sequence);
    }
    const size_t passes = ranks_.stages.size();
    const auto first_in = [&](size_t pass) {
      size_t first = round.size() * pass / passes;
      // A side input runs with the first tokens that read it.
      if (first > 0 && round[first - 1].owner->is_side_input) --first;
      return round.begin() + static_cast<int64_t>(first);
    };
    const auto draws_before = [&](size_t pass) {
      return std::ranges::count_if(round.begin(), first_in(pass), &Scheduler::Piece::draws);
    };
    const auto make_pass = [&](size_t pass) -> std::optional<Pass> {
      if (first_in(pass) == first_in(pass + 1)) return std::nullopt;
      LayoutBuilder builder;
      for (const Scheduler::Piece& piece : std::span(first_in(pass), first_in(pass + 1))) lay_out(piece, builder);
      return Pass{.kernels = policy_.kernels().for_sampling(),
                  .layout = builder.build(policy_.placement().device),
                  .dtype = policy_.cost().activations,
                  .cache = &*cache};
    };
    std::vector<Choice> choices(drawing.size());
    const auto take = [&](size_t pass, const Activations& output) {
      const std::span some(drawing.data() + draws_before(pass), drawing.data() + draws_before(pass + 1));
      if (!some.empty()) std::ranges::copy(draw(some, output.logits_NV), choices.data() + draws_before(pass));
    };
    const bool completed = walk_forward(policy_, {passes, make_pass}, take, [&] {
      if (cache) cache->layers.clear();
    });
    if (!ranks_.stages.all_agree(completed)) return cache.reset();
    const auto bytes = static_cast<int64_t>(std::span(choices).size_bytes());
    if (bytes > 0) ranks_.stages.broadcast(at::from_blob(choices.data(), {bytes}, at::kByte), ranks_.stages.size() - 1);
    for (size_t i = 0; i < drawing.size(); ++i) append(*drawing[i], choices[i]);
  }

  /// A round in which each sequence has one new token. Returns false when memory ran out.
  bool decode(std::span<const Scheduler::Piece> round, DecodingGraphs& graphs) {
    LayoutBuilder builder;
    for (size_t i = 0; i < DecodingGraphs::padded(round.size()); ++i)
      lay_out(round[std::min(i, round.size() - 1)], builder);
    std::vector<Sequence*> drawing(round.size());
    std::ranges::transform(round, drawing.begin(), &Scheduler::Piece::sequence);
    std::vector<Choice> choices;
    const bool had_room = completes([&] {
      const Tensor logits_SV = graphs.logits_of(builder);
      if (logits_SV.defined()) choices = draw(drawing, logits_SV.narrow(0, 0, std::ssize(drawing)));
    });
    for (size_t i = 0; i < choices.size(); ++i) append(*drawing[i], choices[i]);
    return had_room && !choices.empty();
  }

  [[nodiscard]] std::vector<Choice> draw(std::span<Sequence* const> sequences, const Tensor& logits_SV) const {
    std::vector<PendingDraw> rows;
    for (const Sequence* sequence : sequences) {
      const size_t index = sequence->index;
      const std::vector<TokenId>& so_far = completions_[index].tokens;
      const RandomKey key =
          key_.with(settings_.first_prompt + index / settings_.samples).with(index % settings_.samples);
      rows.push_back({key.with(so_far.size()), prompt_of(index).tokens, so_far});
    }
    return choose_tokens(policy_.kernels(), logits_SV, sampling_, rows);
  }

  void append(Sequence& sequence, const Choice& choice) {
    Completion& completion = completions_[sequence.index];
    sequence.tokens.push_back(choice.token);
    completion.tokens.push_back(choice.token);
    completion.log_probs.push_back(choice.log_prob);
    completion.ended = sampling_.stops(completion.tokens);
    sequence.done = completion.ended || std::ssize(completion.tokens) == sequence.most_tokens;
    if (settings_.watch) settings_.watch(sequence.index, completion);
  }

  /// As words: for each completion its length, whether it ended, and then each token with its log-prob.
  void share_completions() {
    if (ranks_.replicas.size() == 1) return;
    std::vector<int32_t> words;
    for (const Sequence& sequence : sequences_) {
      const auto& [tokens, log_probs, ended] = completions_[sequence.index];
      words.insert(words.end(), {static_cast<int32_t>(tokens.size()), ended ? 1 : 0});
      for (size_t i = 0; i < tokens.size(); ++i)
        words.insert(words.end(), {tokens[i], std::bit_cast<int32_t>(log_probs[i])});
    }
    const std::string mine(reinterpret_cast<const char*>(words.data()), std::span(words).size_bytes());
    completions_.clear();
    for (const std::string& theirs : ranks_.replicas.all_gather_text(mine)) {
      words.resize(theirs.size() / sizeof(int32_t));
      theirs.copy(reinterpret_cast<char*>(words.data()), theirs.size());
      for (auto word = words.begin(); word != words.end();) {
        const int32_t length = *word++;
        Completion& completion = completions_.emplace_back(Completion{.ended = *word++ != 0});
        for (int32_t i = 0; i < length; ++i) {
          completion.tokens.push_back(*word++);
          completion.log_probs.push_back(std::bit_cast<float>(*word++));
        }
      }
    }
  }

  Policy& policy_;
  const Ranks& ranks_;
  Examples prompts_;
  const Sampling& sampling_;
  RandomKey key_;
  const SamplerSettings& settings_;
  std::optional<int64_t> short_context_;
  std::vector<Prefix> prefixes_;
  /// What takes the place of each of those, once a sequence is long.
  std::map<const Prefix*, Prefix> long_prefixes_;
  std::vector<Sequence> sequences_;
  std::vector<Completion> completions_;
};

}  // namespace

std::vector<Completion> complete(Policy& policy, Examples prompts, const Sampling& sampling, RandomKey key,
                                 const SamplerSettings& settings) {
  SamplerSettings attempt = settings;
  // Another attempt draws the same tokens again.
  std::vector<size_t> told(prompts.size() * settings.samples);
  if (settings.watch) {
    attempt.watch = [&](size_t index, const Completion& so_far) {
      if (so_far.tokens.size() <= told[index]) return;
      told[index] = so_far.tokens.size();
      settings.watch(index, so_far);
    };
  }
  constexpr int most_halvings = 8;
  for (;; ++attempt.limits.halvings) {
    if (auto completions = Sampler(policy, prompts, sampling, key, attempt).run()) return *std::move(completions);
    if (attempt.limits.halvings >= most_halvings)
      throw out_of_memory("while sampling, even with few sequences at a time");
    if (settings.on_retry) settings.on_retry();
  }
}

}  // namespace burnish
