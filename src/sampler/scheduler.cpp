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

PageTable::Tokens page_of(const Prefix& prefix, int64_t page) {
  return PageTable::Tokens(prefix.tokens.data() + page * page_rows, page_rows);
}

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

Scheduler::Scheduler(Limits limits) : limits_(std::move(limits)) {
  for (const Pool& pool : limits_.pools) table_.add_pool(pool.pages);
  const auto has_plain_pages = [](const Pool& pool) { return !pool.kind.is_recurrent && !pool.kind.of_side_input; };
  shares_pages_ = !limits_.pools.empty() && std::ranges::all_of(limits_.pools, has_plain_pages);
}

void Scheduler::add(Sequence& sequence, bool goes_first) {
  waiting_.insert(goes_first ? waiting_.begin() : waiting_.end(), &sequence);
}

void Scheduler::pause(Sequence& sequence) {
  for (CachedTokens* part : parts_of(sequence)) slide(*part);
  std::erase(running_, &sequence);
  paused_.push_back(&sequence);
}

void Scheduler::resume(Sequence& sequence, int64_t kept) {
  // Neither a recurrent state nor a window that has moved on can be taken back.
  for (size_t pool = 0; pool < sequence.pages.size() && kept < sequence.cached; ++pool) {
    if (limits_.pools[pool].kind.is_recurrent || sequence.pages[pool].first > first_page_seen(pool, kept)) kept = 0;
  }
  if (kept < sequence.cached) keep_first(sequence, kept);
  add(sequence, /*goes_first=*/true);
}

void Scheduler::remove(Sequence& sequence) {
  // Most are removed as they end, when thousands of others may wait.
  if (std::ranges::count(running_, &sequence) == 0) std::erase(waiting_, &sequence);
  if (std::erase(running_, &sequence) + std::erase(paused_, &sequence) > 0) release(sequence);
}

std::vector<Scheduler::Piece> Scheduler::next_round() {
  for (Sequence* sequence : running_) {
    for (CachedTokens* part : parts_of(*sequence)) slide(*part);
  }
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

int64_t Scheduler::next_end(const CachedTokens& owner) const {
  // A side input attends to all of itself, so it runs at once.
  if (owner.is_side_input) return std::ssize(owner.tokens);
  return owner.cached + std::min({uncached(owner), limits_.chunk(), owner.most_at_once});
}

int64_t Scheduler::first_page_seen(size_t pool, int64_t cached) const {
  return std::max<int64_t>(cached - limits_.pools[pool].kind.window + 1, 0) / page_rows;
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
  for (size_t pool = 0; pool < limits_.pools.size(); ++pool) {
    int64_t wanted = spare.empty() ? 0 : spare[pool];
    for (const CachedTokens* part : parts_of(sequence)) wanted += missing_pages(*part, pool);
    if (wanted > table_.available(pool)) return false;
  }
  return true;
}

bool Scheduler::evict_paused(const Sequence* spared) {
  const auto last = std::find_if(paused_.rbegin(), paused_.rend(), [&](const Sequence* one) { return one != spared; });
  if (last == paused_.rend()) return false;
  release(**last);
  paused_.erase(std::next(last).base());
  return true;
}

bool Scheduler::extend_running() {
  const size_t before = running_.size();
  for (size_t i = 0; i < running_.size();) {
    if (has_room_for(*running_[i])) {
      grow(*running_[i++]);
    } else if (!evict_paused()) {
      release(*running_.back());
      waiting_.push_front(running_.back());
      running_.pop_back();
    }
  }
  return running_.size() == before;
}

void Scheduler::start_waiting() {
  // A spare page for each that may still need one keeps a newcomer from being turned out again at once.
  std::vector<int64_t> spare(limits_.pools.size());
  const auto add_spare = [&](const Sequence& one) {
    for (size_t i = 0; i < spare.size(); ++i) {
      const Pool& pool = limits_.pools[i];
      if (!pool.kind.of_side_input && std::ssize(one.pages[i].held) < pool.most_held(one.most_tokens)) ++spare[i];
    }
  };
  const auto new_tokens_of = [&](const Sequence& one, bool with_prefix) {
    const Prefix& prefix = *one.prefix;
    // Each token of a scored prompt has logits, so only a few such prompts run at once.
    const int64_t least = prefix.is_scored && uncached(prefix) > 0 ? limits_.new_tokens / 4 : 0;
    return uncached(one) + (with_prefix ? std::max(uncached(prefix), least) + uncached(prefix.side_input) : 0);
  };
  int64_t tokens = 0;
  for (const Sequence* sequence : running_) {
    add_spare(*sequence);
    tokens += new_tokens_of(*sequence, true) - 1;
  }
  for (; !waiting_.empty() && std::ssize(running_) < limits_.running; waiting_.pop_front()) {
    Sequence& next = *waiting_.front();
    const bool was_paused = std::ranges::count(paused_, &next) > 0;
    const bool brings_prefix = !was_paused && next.prefix->users++ == 0;
    if (brings_prefix) take_over(*next.prefix);
    while (running_.empty() && !has_room_for(next) && evict_paused(&next)) continue;
    const int64_t needs = new_tokens_of(next, brings_prefix);
    if (!has_room_for(next, spare) || (tokens > 0 && needs > 1 && tokens + needs > limits_.new_tokens)) {
      if (!was_paused) release(next);
      return;
    }
    tokens += needs;
    std::erase(paused_, &next);
    grow(next);
    running_.push_back(&next);
    add_spare(next);
  }
}

void Scheduler::grow(Sequence& sequence) {
  for (CachedTokens* part : parts_of(sequence)) {
    part->pages.resize(limits_.pools.size());
    for (size_t pool = 0; pool < limits_.pools.size(); ++pool) {
      while (missing_pages(*part, pool) > 0) part->pages[pool].held.push_back(table_.take(pool));
    }
  }
  offer(*sequence.prefix);
}

void Scheduler::take_over(Prefix& prefix) {
  // Under LongRoPE, the same tokens have other keys in a long sequence.
  prefix.last_block = prefix.is_long == true ? 1 : 0;
  prefix.blocks = 0;
  if (!shares_pages_ || prefix.is_scored) return;
  std::vector<const PageTable::Block*> found;
  while ((std::ssize(found) + 1) * page_rows <= std::ssize(prefix.tokens)) {
    const uint64_t before = found.empty() ? prefix.last_block : found.back()->id;
    const PageTable::Block* const block = table_.find(before, page_of(prefix, std::ssize(found)));
    if (block == nullptr) break;
    found.push_back(block);
  }
  const auto seen_in = [&](size_t pool) {
    return std::span(found).subspan(first_page_seen(pool, std::ssize(found) * page_rows));
  };
  for (size_t pool = 0; pool < limits_.pools.size();) {
    const bool is_whole = std::ranges::all_of(seen_in(pool), [&](const auto* block) { return !!block->pages[pool]; });
    if (!is_whole) found.pop_back();
    pool = is_whole ? pool + 1 : 0;
  }
  if (found.empty()) return;
  prefix.blocks = std::ssize(found);
  prefix.last_block = found.back()->id;
  prefix.cached = prefix.blocks * page_rows;
  for (size_t pool = 0; pool < limits_.pools.size(); ++pool) {
    auto& [first, held] = prefix.pages.emplace_back();
    first = first_page_seen(pool, prefix.cached);
    for (const PageTable::Block* block : seen_in(pool)) table_.hold(pool, held.emplace_back(*block->pages[pool]));
  }
}

void Scheduler::offer(Prefix& prefix) {
  for (; shares_pages_ && (prefix.blocks + 1) * page_rows <= next_end(prefix); ++prefix.blocks) {
    std::vector<int64_t> pages;
    pages.reserve(prefix.pages.size());
    for (const auto& [first, held] : prefix.pages) pages.push_back(held.at(prefix.blocks - first));
    prefix.last_block = table_.remember(prefix.last_block, page_of(prefix, prefix.blocks), pages);
  }
}

void Scheduler::slide(CachedTokens& owner) {
  if (owner.is_side_input) return;
  for (size_t pool = 0; pool < owner.pages.size(); ++pool) {
    auto& [first, held] = owner.pages[pool];
    for (; first < first_page_seen(pool, owner.cached); ++first, held.pop_front()) table_.drop(pool, held.front());
  }
}

void Scheduler::keep_first(CachedTokens& owner, int64_t tokens) {
  for (size_t pool = 0; pool < owner.pages.size(); ++pool) {
    // The last pages go first, since a block is of no use without those before it.
    for (auto& [first, held] = owner.pages[pool]; !held.empty() && first + std::ssize(held) > pages_for(tokens);
         held.pop_back())
      table_.drop(pool, held.back());
  }
  if (tokens == 0) owner.pages.clear();
  owner.cached = tokens;
}

void Scheduler::release(Sequence& sequence) {
  keep_first(sequence, 0);
  if (--sequence.prefix->users > 0) return;
  keep_first(*sequence.prefix, 0);
  keep_first(sequence.prefix->side_input, 0);
}

}  // namespace burnish
