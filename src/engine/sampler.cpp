#include "engine/sampler.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <numeric>

#include <ATen/Parallel.h>

#include "engine/scheduler.h"
#include "engine/walk.h"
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

int64_t least_among(const Group& ranks, int64_t mine) {
  for (const std::string& text : ranks.all_gather_text(std::to_string(mine)))
    mine = std::min<int64_t>(mine, std::stoll(text));
  return mine;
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
        stems_(prompts.size()),
        completions_(prompts.size() * settings.samples) {
    // Runs of neighbours keep the samples of a prompt together. The first replica is never the one with none.
    const size_t replicas = ranks_.replicas.size();
    const auto first_of = [&](size_t replica) { return (completions_.size() * replica + replicas - 1) / replicas; };
    for (size_t i = first_of(ranks_.replicas.rank()); i < first_of(ranks_.replicas.rank() + 1); ++i) {
      const Example& prompt = prompt_of(i);
      Stem& stem = stems_[i / settings.samples];
      stem.tokens = encodes() ? prompt.source : std::vector(prompt.tokens.begin(), prompt.tokens.end() - 1);
      sequences_.push_back({{.tokens = {prompt.tokens.back()}}, &stem, i});
    }
  }

  std::vector<Completion> run() && {
    const std::vector<Weight> weights = own_weights(policy_);
    const int64_t weight_bytes = Gathered::bytes(policy_.store(), weights);
    std::optional<Gathered> gathered;
    // Gathered weights may take half of the memory, and the cache has the rest.
    if (sampling_.gathers && 2 * weight_bytes <= settings_.free_bytes) gathered.emplace(policy_.store(), weights);
    const int64_t pages =
        pages_within(sampling_.cache_bytes.value_or(settings_.free_bytes - (gathered ? weight_bytes : 0)));
    KvCache cache(pages * page_rows);
    Scheduler scheduler(sequences_, {pages, sampling_.most_running, settings_.pass_tokens});

    // Where each lease takes all replicas, one that is done must go on lending its shards.
    const bool in_lockstep = !gathered && policy_.placement().shards_values();
    while (true) {
      const std::vector<Scheduler::Piece> round = scheduler.next_round();
      const Tensor busy = at::full({1}, round.empty() ? 0 : 1, at::kFloat);
      if (in_lockstep) ranks_.replicas.all_reduce(busy);
      if (busy.item<float>() == 0) break;
      run_round(round, cache);
    }
    share_completions();
    return std::move(completions_);
  }

 private:
  [[nodiscard]] bool encodes() const { return policy_.config().encoder.has_value(); }
  [[nodiscard]] const Example& prompt_of(size_t index) const { return *prompts_[index / settings_.samples]; }

  [[nodiscard]] int64_t most_tokens(size_t index) const {
    constexpr int64_t endless = std::numeric_limits<int32_t>::max();
    const int64_t longest =
        std::min(sampling_.max_length.value_or(endless), policy_.config().position_limit().value_or(endless) + 1);
    // The last token is only written, and so takes no position.
    return std::clamp<int64_t>(longest - prompt_of(index).length(), 1, sampling_.max_new_tokens);
  }

  /// No more than could be used, and no fewer than the longest sequence needs. All stages must schedule alike.
  [[nodiscard]] int64_t pages_within(int64_t bytes) const {
    std::vector<int64_t> needs;
    needs.reserve(sequences_.size());
    for (const Sequence& sequence : sequences_) {
      needs.push_back(pages_for(std::ssize(sequence.stem->tokens)) + pages_for(most_tokens(sequence.index)) + 1);
    }
    if (needs.empty()) return 0;
    std::ranges::sort(needs, std::greater());
    const int64_t useful =
        std::reduce(needs.begin(), needs.begin() + std::min(std::ssize(needs), sampling_.most_running));
    const int64_t numbers = page_rows * policy_.stages().cached_per_token(policy_.model(), ranks_.stages.rank());
    const int64_t affordable = numbers == 0 ? useful : bytes / (numbers * static_cast<int64_t>(sizeof(float)));
    return least_among(ranks_.stages, std::clamp(affordable, needs[0], useful));
  }

  void lay_out(const Scheduler::Piece& piece, LayoutBuilder& builder) const {
    std::vector<Run> rows;
    piece.stem->add_rows(0, rows);
    if (piece.sequence == nullptr) {
      encodes() ? builder.source().add_stored(piece.tokens, rows) : builder.add_cached(piece.tokens, rows);
      return;
    }
    const std::vector<Run> source = encodes() ? std::exchange(rows, {}) : std::vector<Run>();
    piece.sequence->add_rows(encodes() ? 0 : std::ssize(piece.stem->tokens), rows);
    const size_t segment = builder.add_cached(piece.tokens, rows);
    if (encodes()) builder.read_source(segment, source);
    builder.sample_after(segment);
  }

  /// A round is cut into a pass for each stage, so that all stages work at once.
  void run_round(std::span<const Scheduler::Piece> round, KvCache& cache) {
    std::vector<Sequence*> drawing;
    for (const Scheduler::Piece& piece : round) {
      if (piece.sequence != nullptr) drawing.push_back(piece.sequence);
    }
    const size_t passes = ranks_.stages.size();
    const auto first_in = [&](size_t pass) { return drawing.size() * pass / passes; };
    const auto make_pass = [&](size_t pass) -> std::optional<Pass> {
      if (first_in(pass) == first_in(pass + 1)) return std::nullopt;
      LayoutBuilder builder;
      for (bool is_last = false; !is_last; round = round.subspan(1)) {
        lay_out(round[0], builder);
        is_last = round[0].sequence == drawing[first_in(pass + 1) - 1];
      }
      return Pass{.kernels = policy_.kernels(), .layout = builder.build(policy_.placement().device), .cache = &cache};
    };
    std::vector<Choice> choices(drawing.size());
    walk_forward(policy_, {passes, make_pass}, [&](size_t pass, const Activations& output) {
      const Tensor logits_SV = output[0].cpu();
      at::parallel_for(0, logits_SV.size(0), 1, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          choices[first_in(pass) + i] = draw(*drawing[first_in(pass) + i], logits_SV[i]);
      });
    });
    const auto bytes = static_cast<int64_t>(std::span(choices).size_bytes());
    if (bytes > 0) ranks_.stages.broadcast(at::from_blob(choices.data(), {bytes}, at::kByte), ranks_.stages.size() - 1);
    for (size_t i = 0; i < drawing.size(); ++i) append(*drawing[i], choices[i]);
  }

  [[nodiscard]] Choice draw(const Sequence& sequence, const Tensor& logits_V) const {
    const size_t index = sequence.index;
    const std::vector<TokenId>& so_far = completions_[index].tokens;
    const RandomKey key = key_.with(settings_.first_prompt + index / settings_.samples).with(index % settings_.samples);
    return choose_token(logits_V, sampling_, key.with(so_far.size()), prompt_of(index).tokens, so_far);
  }

  void append(Sequence& sequence, const Choice& choice) {
    Completion& completion = completions_[sequence.index];
    sequence.tokens.push_back(choice.token);
    completion.tokens.push_back(choice.token);
    completion.log_probs.push_back(choice.log_prob);
    completion.ended = sampling_.stops(completion.tokens);
    sequence.done = completion.ended || std::ssize(completion.tokens) == most_tokens(sequence.index);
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
  std::vector<Stem> stems_;
  std::vector<Sequence> sequences_;
  std::vector<Completion> completions_;
};

}  // namespace

std::vector<Completion> complete(Policy& policy, Examples prompts, const Sampling& sampling, RandomKey key,
                                 const SamplerSettings& settings) {
  return Sampler(policy, prompts, sampling, key, settings).run();
}

}  // namespace burnish
