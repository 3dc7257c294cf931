#include "sampler/scheduler.h"

#include <array>
#include <utility>

#include "core/error.h"

namespace burnish {
namespace {

/// All that a sequence reads, in the order in which it must run.
std::array<CachedTokens*, 3> parts_of(Sequence& sequence) {
  return {&sequence.prefix->side_input, sequence.prefix, &sequence};
}

int64_t uncached(const CachedTokens& owner) { return std::ssize(owner.tokens) - owner.cached; }

}  // namespace

void CachedTokens::add_rows(size_t pool, int64_t position, int64_t from, std::vector<Run>& rows) const {
  if (position + cached <= from) return;
  // Neighbouring pages stay runs of their own, so that no rounding depends on which pages were free.
  for (int64_t page = std::max<int64_t>(0, from - position) / page_rows; page < pages_for(cached); ++page) {
    const int64_t before = page * page_rows;
    rows.push_back({pages[pool].held.at(page - pages[pool].first) * page_rows, std::min(page_rows, cached - before),
                    position + before});
  }
}

Scheduler::Scheduler(std::span<Sequence> sequences, Limits limits) : limits_(std::move(limits)) {
  for (Sequence& sequence : sequences) waiting_.push_back(&sequence);
  for (const Pool& pool : limits_.pools) {
    std::set<int64_t>& free = free_pages_.emplace_back();
    for (int64_t page = 0; page < pool.pages; ++page) free.insert(free.end(), page);
  }
}

std::vector<Scheduler::Piece> Scheduler::next_round() {
  for (Sequence* sequence : running_) {
    for (CachedTokens* part : parts_of(*sequence)) slide(*part);
    if (sequence->done) release(*sequence);
  }
  std::erase_if(running_, [](const Sequence* sequence) { return sequence->done; });
  if (extend_running()) start_waiting();
  require(!running_.empty() || waiting_.empty(), "the cache holds any one sequence");

  std::vector<Piece> round;
  std::set<const CachedTokens*> unfinished;
  const bool is_recurrent = std::ranges::any_of(limits_.pools, [](const Pool& pool) { return pool.kind.is_recurrent; });
  for (Sequence* sequence : running_) {
    for (CachedTokens* part : parts_of(*sequence)) {
      if (unfinished.contains(part)) break;
      const int64_t start = std::exchange(part->cached, next_end(*part));
      const bool is_whole = uncached(*part) == 0;
      const auto tokens = std::span(part->tokens).subspan(start, part->cached - start);
      if (!tokens.empty()) round.push_back({sequence, part, tokens, is_whole && part == sequence});
      // A sequence forks its prefix's recurrent state from the cache, so it waits until that is there.
      if (is_whole && (tokens.empty() || !is_recurrent || part != sequence->prefix)) continue;
      unfinished.insert(part);
      break;
    }
  }
  return round;
}

void Scheduler::restart(Sequence& sequence, Prefix& prefix) {
  release(sequence);
  sequence.prefix = &prefix;
  std::erase(running_, &sequence);
  waiting_.push_front(&sequence);
}

int64_t Scheduler::next_end(const CachedTokens& owner) const {
  // A side input attends to all of itself, so it runs at once.
  return owner.cached + (owner.is_side_input ? uncached(owner) : std::min(uncached(owner), limits_.chunk()));
}

int64_t Scheduler::missing_pages(const CachedTokens& owner, size_t pool) const {
  const KvKind kind = limits_.pools[pool].kind;
  if (kind.of_side_input != owner.is_side_input) return 0;
  // Without a window, a long prompt takes all its pages at once, so that it is not turned out half done.
  const int64_t end = kind.window < std::ssize(owner.tokens) ? next_end(owner) : std::ssize(owner.tokens);
  const int64_t pages = kind.is_recurrent ? std::min<int64_t>(end, 1) : pages_for(end);
  return pages - (owner.pages.empty() ? 0 : owner.pages[pool].first + std::ssize(owner.pages[pool].held));
}

bool Scheduler::has_room_for(Sequence& sequence, std::span<const int64_t> spare) const {
  for (size_t pool = 0; pool < free_pages_.size(); ++pool) {
    int64_t wanted = spare.empty() ? 0 : spare[pool];
    for (const CachedTokens* part : parts_of(sequence)) wanted += missing_pages(*part, pool);
    if (wanted > std::ssize(free_pages_[pool])) return false;
  }
  return true;
}

bool Scheduler::extend_running() {
  const size_t before = running_.size();
  for (size_t i = 0; i < running_.size();) {
    if (has_room_for(*running_[i])) {
      grow(*running_[i++]);
      continue;
    }
    release(*running_.back());
    waiting_.push_front(running_.back());
    running_.pop_back();
  }
  return running_.size() == before;
}

void Scheduler::start_waiting() {
  // A spare page for each that may still need one keeps a newcomer from being turned out again at once.
  std::vector<int64_t> spare(free_pages_.size());
  const auto add_spare = [&](const Sequence& one) {
    for (size_t i = 0; i < spare.size(); ++i) {
      const Pool& pool = limits_.pools[i];
      if (!pool.kind.of_side_input && std::ssize(one.pages[i].held) < pool.most_held(one.most_tokens)) ++spare[i];
    }
  };
  const auto new_tokens_of = [](const Sequence& one, bool with_prefix) {
    return uncached(one) + (with_prefix ? uncached(*one.prefix) + uncached(one.prefix->side_input) : 0);
  };
  int64_t tokens = 0;
  for (const Sequence* sequence : running_) {
    add_spare(*sequence);
    tokens += new_tokens_of(*sequence, true) - 1;
  }
  for (; !waiting_.empty() && std::ssize(running_) < limits_.running; waiting_.pop_front()) {
    Sequence& next = *waiting_.front();
    const int64_t needs = new_tokens_of(next, next.prefix->users == 0);
    if (!has_room_for(next, spare) || (tokens > 0 && needs > 1 && tokens + needs > limits_.new_tokens)) return;
    tokens += needs;
    ++next.prefix->users;
    grow(next);
    running_.push_back(&next);
    add_spare(next);
  }
}

void Scheduler::grow(Sequence& sequence) {
  for (CachedTokens* part : parts_of(sequence)) {
    part->pages.resize(free_pages_.size());
    for (size_t pool = 0; pool < free_pages_.size(); ++pool) {
      while (missing_pages(*part, pool) > 0)
        part->pages[pool].held.push_back(free_pages_[pool].extract(free_pages_[pool].begin()).value());
    }
  }
}

void Scheduler::slide(CachedTokens& owner) {
  if (owner.is_side_input) return;
  for (size_t pool = 0; pool < owner.pages.size(); ++pool) {
    auto& [first, held] = owner.pages[pool];
    const int64_t first_seen = owner.cached - limits_.pools[pool].kind.window + 1;
    for (; (first + 1) * page_rows <= first_seen; ++first, held.pop_front()) free_pages_[pool].insert(held.front());
  }
}

void Scheduler::clear(CachedTokens& owner) {
  for (size_t pool = 0; pool < owner.pages.size(); ++pool)
    free_pages_[pool].insert(owner.pages[pool].held.begin(), owner.pages[pool].held.end());
  owner.pages.clear();
  owner.cached = 0;
}

void Scheduler::release(Sequence& sequence) {
  clear(sequence);
  if (--sequence.prefix->users > 0) return;
  clear(*sequence.prefix);
  clear(sequence.prefix->side_input);
}

}  // namespace burnish
