#include "sampler/sampler.h"

#include <cstring>
#include <utility>

#include "engine/walk.h"
#include "sampler/replica_sampler.h"

namespace burnish {
namespace {

template <class T>
void write_items(std::string& bytes, const std::vector<T>& items, size_t from = 0) {
  const size_t count = items.size() - from;
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  if (count > 0) bytes.append(reinterpret_cast<const char*>(&items[from]), count * sizeof(T));
}

/// Appends what one call of that has written.
template <class T>
void read_items(std::string_view& bytes, std::vector<T>& items) {
  size_t count = 0;
  std::memcpy(&count, bytes.data(), sizeof count);
  items.resize(items.size() + count);
  if (count > 0) std::memcpy(&items[items.size() - count], bytes.data() + sizeof count, count * sizeof(T));
  bytes.remove_prefix(sizeof count + count * sizeof(T));
}

}  // namespace

Sampler::Sampler(Policy& policy, Examples prompts, const Sampling& sampling, SamplerSettings settings)
    : policy_(policy),
      ranks_(policy.placement().ranks),
      settings_(std::move(settings)),
      prompts_(prompts.begin(), prompts.end()),
      sampling_(sampling) {}

Sampler::Sampler(Policy& policy, int64_t length, size_t count, Sampling sampling, SamplerSettings settings)
    : policy_(policy),
      ranks_(policy.placement().ranks),
      settings_(std::move(settings)),
      placeholder_{.tokens = std::vector<TokenId>(length)},
      prompts_(count * ranks_.peers.size(), &placeholder_),
      sampling_(std::move(sampling)) {
  if (policy.config().encoder) placeholder_.side_input.tokens = placeholder_.tokens;
  settings_.samples = 1;
  sampling_.max_new_tokens = 1;
  sampling_.has_turns = true;
}

Sampler::~Sampler() = default;

Sampler::Ticket Sampler::submit(const Example& prompt, const Sampling& sampling, RandomKey key, int replica) {
  entries_[next_ticket_].generation = {
      .prompt = prompt.tokens,
      .side_input = prompt.side_input,
      .sampling = &sampling,
      .key = key,
      .most_tokens = most_new_tokens(prompt, sampling, policy_.config().position_limit()),
      .replica = replica};
  start(next_ticket_);
  return next_ticket_++;
}

void Sampler::resume(Ticket ticket, std::vector<TokenId> prompt, int64_t most_tokens, std::optional<RandomKey> key) {
  auto& [generation, shared] = entries_.at(ticket);
  require(generation.is_done() && generation.sampling->has_turns && most_tokens > 0, "a turn follows a whole one");
  generation.drawn_earlier += std::ssize(std::exchange(generation.completion, {}).tokens);
  if (key) std::tie(generation.key, generation.drawn_earlier) = std::pair(*key, 0);
  generation.prompt = std::move(prompt);
  generation.most_tokens = most_tokens;
  shared = 0;
  start(ticket);
}

void Sampler::start(Ticket ticket) {
  Generation& generation = entries_.at(ticket).generation;
  if (replica_ && generation.replica == ranks_.peers.rank() && !generation.is_done())
    replica_->start(ticket, generation);
}

void Sampler::cancel(Ticket ticket) {
  if (replica_) replica_->remove(ticket);
  entries_.erase(ticket);
}

std::vector<Sampler::Ticket> Sampler::step(int64_t rounds) {
  constexpr int most_halvings = 8;
  for (SamplerLimits& limits = settings_.limits;; ++limits.halvings) {
    if (!replica_) {
      const SamplerMemory room(policy_.stage_cost(), prompts_, settings_.samples, sampling_,
                               policy_.config().position_limit(), limits);
      replica_ = std::make_unique<ReplicaSampler>(policy_, room, settings_.is_batch_invariant);
      for (const auto& [ticket, entry] : entries_) start(ticket);
    }
    if (ranks_.all.all_agree(replica_->run(rounds))) return share_new_tokens();
    release_memory();
    if (limits.halvings >= most_halvings) throw out_of_memory("while sampling, even with few sequences at a time");
    if (settings_.on_retry) settings_.on_retry();
  }
}

std::vector<Sampler::Ticket> Sampler::share_new_tokens() {
  if (ranks_.peers.size() > 1) {
    std::string mine;
    for (const auto& [ticket, entry] : entries_) {
      const auto& [tokens, log_probs, ended, rankings, prompt_rankings] = entry.generation.completion;
      if (tokens.size() == entry.shared) continue;
      write_items(mine, std::vector<size_t>{ticket, ended ? 1U : 0U});
      write_items(mine, tokens, entry.shared);
      write_items(mine, log_probs, entry.shared);
      write_items(mine, rankings, entry.shared * entry.generation.sampling->ranking_size());
      write_items(mine, prompt_rankings, entry.shared == 0 ? 0 : prompt_rankings.size());
    }
    std::vector<std::string> all = ranks_.peers.all_gather_text(mine);
    all[ranks_.peers.rank()].clear();
    for (std::string_view theirs : all) {
      while (!theirs.empty()) {
        std::vector<size_t> head;
        read_items(theirs, head);
        auto& [tokens, log_probs, ended, rankings, prompt_rankings] = entries_.at(head[0]).generation.completion;
        ended = head[1] != 0;
        read_items(theirs, tokens);
        read_items(theirs, log_probs);
        read_items(theirs, rankings);
        read_items(theirs, prompt_rankings);
      }
    }
  }
  std::vector<Ticket> advanced;
  for (auto& [ticket, entry] : entries_) {
    const size_t drawn = entry.generation.completion.tokens.size();
    if (std::exchange(entry.shared, drawn) < drawn) advanced.push_back(ticket);
  }
  return advanced;
}

int64_t Sampler::tokens_run() const { return replica_ ? replica_->tokens_run() : 0; }

void Sampler::commit_memory() {
  // A layer makes its part of the cache when it first runs.
  const Example shortest{.tokens = {0}, .side_input = {std::vector<TokenId>(policy_.config().encoder ? 1 : 0)}};
  const Sampling once{.max_new_tokens = 1};
  const Ticket first = next_ticket_;
  for (int replica = 0; replica < ranks_.peers.size(); ++replica) submit(shortest, once, RandomKey(0), replica);
  step();
  for (Ticket ticket = first; ticket < next_ticket_; ++ticket) cancel(ticket);
  replica_->commit_cache();
}

void Sampler::release_memory() { replica_.reset(); }

}  // namespace burnish
