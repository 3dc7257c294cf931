#include "sampler/replica_sampler.h"

#include <algorithm>
#include <utility>

#include "engine/walk.h"
#include "ops/transfers.h"
#include "sampler/folding.h"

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

/// Those of the prompt that follow each of a prefix's piece.
std::span<const TokenId> targets_of(const Scheduler::Piece& piece, const Generation& generation) {
  return std::span(generation.prompt).first(piece.owner->cached + 1).last(piece.tokens.size());
}

}  // namespace

ReplicaSampler::ReplicaSampler(Policy& policy, const SamplerMemory& room, bool is_batch_invariant)
    : policy_(policy), ranks_(policy.placement().ranks), is_batch_invariant_(is_batch_invariant) {
  if (room.gathers) gathered_.emplace(policy.store(), own_weights(policy));
  if (room.folds) fold_gathered_weights(policy);
  // All stages must schedule alike.
  Scheduler::Limits limits = room.schedule;
  limits.running = ranks_.stages.least(limits.running);
  for (Pool& pool : limits.pools) {
    pool.pages = ranks_.stages.least(pool.pages);
    cache_.rows[pool.kind] = pool.rows();
  }
  scheduler_.emplace(std::move(limits));

  const bool has_gathered = gathered_ && !gathered_->empty();
  in_lockstep_ = policy.divides_experts() || (!has_gathered && policy.placement().shards_values());
  if ((has_gathered || !policy.placement().copies_values()) && DecodingGraphs::suit(policy))
    graphs_.emplace(policy, cache_);
}

/// Under LongRoPE, a sequence that outgrows the original context has other keys for all of its tokens.
std::optional<bool> ReplicaSampler::is_long(const Generation& generation) const {
  const std::optional<int64_t> short_context = policy_.config().short_context();
  if (!short_context) return std::nullopt;
  return std::ssize(generation.prompt) + std::ssize(generation.completion.tokens) > *short_context;
}

void ReplicaSampler::start(size_t ticket, Generation& generation) {
  const auto [entry, is_new] = slots_.try_emplace(ticket, Slot{&generation, nullptr, {{}, nullptr, ticket}});
  Slot& slot = entry->second;
  if (is_new) return enter(slot, /*goes_first=*/false);

  const std::vector<TokenId>& shared = slot.prefix->tokens;
  const auto [left, rest] = std::ranges::mismatch(shared, generation.prompt);
  if (left != shared.end() || rest == generation.prompt.end() || is_long(generation) != slot.prefix->is_long) {
    scheduler_->remove(slot.sequence);
    return enter(slot, /*goes_first=*/true);
  }
  Sequence& sequence = slot.sequence;
  // The last token has to run again, for its logits.
  const int64_t kept =
      std::mismatch(rest, generation.prompt.end() - 1, sequence.tokens.begin(), sequence.tokens.end()).first - rest;
  sequence.tokens.assign(rest, generation.prompt.end());
  sequence.most_tokens = std::ssize(sequence.tokens) - 1 + generation.most_tokens;
  scheduler_->resume(sequence, kept);
}

void ReplicaSampler::enter(Slot& slot, bool goes_first) {
  const Generation& generation = *slot.generation;
  Prefix prefix{{.tokens = {generation.prompt.begin(), generation.prompt.end() - 1}}};
  prefix.side_input.tokens = generation.side_input.tokens;
  prefix.is_long = is_long(generation);
  prefix.is_scored = generation.sampling->ranks_prompt && generation.completion.tokens.empty();
  if (prefix.is_scored) prefix.most_at_once = page_rows;
  const std::shared_ptr<Prefix> last = last_prefix_.lock();
  const bool is_shared = last && !last->is_scored && !prefix.is_scored && last->is_long == prefix.is_long &&
                         last->tokens == prefix.tokens && last->side_input.tokens == prefix.side_input.tokens;
  slot.prefix = last;
  if (!is_shared) slot.prefix = std::make_shared<Prefix>(std::move(prefix));
  last_prefix_ = slot.prefix;

  Sequence& sequence = slot.sequence;
  sequence.prefix = slot.prefix.get();
  sequence.tokens = generation.completion.tokens;
  sequence.tokens.insert(sequence.tokens.begin(), generation.prompt.back());
  sequence.most_tokens = generation.most_tokens;
  // Tokens that run again then round as they did when they were drawn.
  if (is_batch_invariant_) sequence.most_at_once = 1;
  scheduler_->add(sequence, goes_first);
}

void ReplicaSampler::remove(size_t ticket) {
  const auto found = slots_.find(ticket);
  if (found == slots_.end()) return;
  scheduler_->remove(found->second.sequence);
  slots_.erase(found);
}

bool ReplicaSampler::run(int64_t rounds) {
  const auto only_decodes = [](const Piece& piece) { return piece.draws && piece.tokens.size() == 1; };
  bool has_memory = true;
  for (int64_t done = 0; done < rounds; ++done) {
    const std::vector<Piece> round = has_memory ? scheduler_->next_round() : std::vector<Piece>();
    if (in_lockstep_ ? ranks_.peers.all_agree(round.empty()) : round.empty()) break;
    const auto choices = graphs_ && std::ranges::all_of(round, only_decodes) ? decode(round) : run_round(round);
    if (choices) {
      take(round, *choices);
    } else {
      has_memory = false;
      cache_.layers.clear();
    }
  }
  return has_memory;
}

void ReplicaSampler::commit_cache() {
  for (const auto& [layer, tensors] : cache_.layers) {
    for (const Tensor& pool : {tensors.first, tensors.second}) {
      if (pool.defined()) pool.zero_();
    }
  }
}

const Generation& ReplicaSampler::generation_of(const Piece& piece) const {
  return *slots_.at(piece.sequence->index).generation;
}

int64_t ReplicaSampler::logits_of(const Piece& piece) {
  const Prefix* const prefix = piece.sequence->prefix;
  return piece.draws ? 1 : piece.owner == prefix && prefix->is_scored ? std::ssize(piece.tokens) : 0;
}

int64_t ReplicaSampler::choices_of(std::span<const Piece> pieces) const {
  int64_t count = 0;
  for (const Piece& piece : pieces)
    count += (piece.draws ? 1 : 0) + logits_of(piece) * generation_of(piece).sampling->ranking_size();
  return count;
}

void ReplicaSampler::lay_out(const Piece& piece, LayoutBuilder& builder) const {
  const auto& [sequence, owner, tokens, draws] = piece;
  const Prefix& prefix = *sequence->prefix;
  const int64_t prefix_length = owner == sequence ? std::ssize(prefix.tokens) : 0;
  const int64_t position = prefix_length + owner->cached - std::ssize(tokens);
  const size_t segment = (owner->is_side_input ? builder.side() : builder)
                             .add({.tokens = tokens, .is_long = prefix.is_long, .cached = position});
  if (const int64_t rows = logits_of(piece); rows > 0) builder.sample_after(segment, rows);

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

/// A round is cut into a pass for each stage, so that all stages work at once.
std::optional<std::vector<Choice>> ReplicaSampler::run_round(std::span<const Piece> round) {
  const size_t passes = ranks_.stages.size();
  const auto first_in = [&](size_t pass) {
    const size_t first = round.size() * pass / passes;
    // A side input runs with the first tokens that read it.
    return first > 0 && round[first - 1].owner->is_side_input ? first - 1 : first;
  };
  const auto pieces_of = [&](size_t pass) { return round.first(first_in(pass + 1)).subspan(first_in(pass)); };
  const Kernels& kernels = is_batch_invariant_ ? policy_.kernels() : policy_.kernels().for_sampling();
  const auto make_pass = [&](size_t pass) -> std::optional<Pass> {
    if (pieces_of(pass).empty())
      return policy_.divides_experts() ? std::optional(filler_pass(policy_, kernels)) : std::nullopt;
    LayoutBuilder builder;
    for (const Piece& piece : pieces_of(pass)) lay_out(piece, builder);
    return Pass{.kernels = kernels,
                .layout = builder.build(policy_.placement().device),
                .dtype = policy_.cost().activations,
                .cache = &cache_,
                .is_batch_invariant = is_batch_invariant_};
  };
  std::vector<Choice> choices(choices_of(round));
  const auto keep = [&](size_t pass, const Activations& output) {
    if (pieces_of(pass).empty()) return;
    std::ranges::copy(choose(pieces_of(pass), output.logits_NV),
                      choices.begin() + choices_of(round.first(first_in(pass))));
  };
  const bool completed = walk_forward(policy_, {passes, make_pass}, keep, [&] { cache_.layers.clear(); });
  if (!ranks_.stages.all_agree(completed)) return std::nullopt;
  const auto bytes = static_cast<int64_t>(std::span(choices).size_bytes());
  if (bytes > 0) ranks_.stages.broadcast(at::from_blob(choices.data(), {bytes}, at::kByte), ranks_.stages.size() - 1);
  return choices;
}

/// A round in which each sequence has one new token.
std::optional<std::vector<Choice>> ReplicaSampler::decode(std::span<const Piece> round) {
  LayoutBuilder builder;
  for (size_t i = 0; i < DecodingGraphs::padded(round.size()); ++i)
    lay_out(round[std::min(i, round.size() - 1)], builder);
  std::optional<std::vector<Choice>> choices;
  const bool had_room = completes([&] {
    if (const Tensor logits_SV = graphs_->logits_of(builder); logits_SV.defined()) choices = choose(round, logits_SV);
  });
  return had_room ? choices : std::nullopt;
}

/// For each piece in turn, what it draws, and then its rankings.
std::vector<Choice> ReplicaSampler::choose(std::span<const Piece> pieces, const Tensor& logits_NV) const {
  std::vector<Piece> rest(pieces.begin(), pieces.end());
  std::erase_if(rest, [](const Piece& piece) { return logits_of(piece) == 0; });
  std::vector<Choice> choices;
  int64_t row = 0;
  for (auto first = rest.begin(); first != rest.end();) {
    const Generation& generation = generation_of(*first);
    if (!first->draws) {
      rank_tokens(logits_NV.narrow(0, row, logits_of(*first)), targets_of(*first, generation),
                  *generation.sampling->top_log_probs, choices);
      row += logits_of(*first++);
      continue;
    }
    const auto end = std::find_if(first, rest.end(), [&](const Piece& piece) {
      return !piece.draws || !generation_of(piece).sampling->draws_like(*generation.sampling);
    });
    for (const Choice& drawn : draw({first, end}, logits_NV.narrow(0, row, end - first))) {
      choices.push_back(drawn);
      if (const auto top = generation_of(*first++).sampling->top_log_probs)
        rank_tokens(logits_NV.narrow(0, row, 1), {&drawn.token, 1}, *top, choices);
      ++row;
    }
  }
  return choices;
}

std::vector<Choice> ReplicaSampler::draw(std::span<const Piece> alike, const Tensor& logits_SV) const {
  std::vector<PendingDraw> rows;
  for (const Piece& piece : alike) {
    const Generation& generation = generation_of(piece);
    const std::vector<TokenId>& so_far = generation.completion.tokens;
    rows.push_back({generation.key.with(generation.drawn_earlier + so_far.size()), generation.prompt, so_far});
  }
  return choose_tokens(policy_.kernels(), logits_SV, *generation_of(alike[0]).sampling, rows);
}

void ReplicaSampler::take(std::span<const Piece> round, std::span<const Choice> choices) {
  std::vector<size_t> drawn;
  for (const Piece& piece : round) {
    tokens_run_ += std::ssize(piece.tokens);
    const size_t count = choices_of({&piece, 1});
    const std::span<const Choice> own = std::exchange(choices, choices.subspan(count)).first(count);
    if (own.empty()) continue;
    Generation& generation = *slots_.at(piece.sequence->index).generation;
    auto& [tokens, log_probs, ended, rankings, prompt_rankings] = generation.completion;
    if (!piece.draws) {
      // A prompt that was turned out has some already.
      const int64_t end = piece.owner->cached * generation.sampling->ranking_size();
      prompt_rankings.resize(std::max(std::ssize(prompt_rankings), end));
      std::ranges::copy_backward(own, prompt_rankings.begin() + end);
      continue;
    }
    piece.sequence->tokens.push_back(own[0].token);
    tokens.push_back(own[0].token);
    log_probs.push_back(own[0].log_prob);
    rankings.insert(rankings.end(), own.begin() + 1, own.end());
    ended = generation.sampling->stops(tokens);
    drawn.push_back(piece.sequence->index);
  }
  for (const size_t ticket : drawn) {
    Slot& slot = slots_.at(ticket);
    if (slot.generation->is_done()) {
      slot.generation->sampling->has_turns ? scheduler_->pause(slot.sequence) : remove(ticket);
    } else if (is_long(*slot.generation) != slot.prefix->is_long) {
      scheduler_->remove(slot.sequence);
      enter(slot, /*goes_first=*/true);
    }
  }
}

}  // namespace burnish
