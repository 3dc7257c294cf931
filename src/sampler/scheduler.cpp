#include "sampler/scheduler.h"

#include <algorithm>

#include "core/error.h"

namespace burnish {

void CachedTokens::add_rows(int64_t position, std::vector<Run>& rows) const {
  // Neighbouring pages stay runs of their own, so that no rounding depends on which pages were free.
  for (int64_t done = 0; done < std::ssize(tokens); done += page_rows) {
    rows.push_back(
        {pages[done / page_rows] * page_rows, std::min(page_rows, std::ssize(tokens) - done), position + done});
  }
}

Scheduler::Scheduler(std::span<Sequence> sequences, const Limits& limits) : limits_(limits) {
  for (Sequence& sequence : sequences) waiting_.push_back(&sequence);
  for (int64_t page = 0; page < limits.pages; ++page) free_pages_.insert(free_pages_.end(), page);
}

std::vector<Scheduler::Piece> Scheduler::next_round() {
  for (Sequence* sequence : running_) {
    if (sequence->done) release(*sequence);
  }
  std::erase_if(running_, [](const Sequence* sequence) { return sequence->done; });
  if (extend_running()) start_waiting();
  require(!running_.empty() || waiting_.empty(), "the cache holds any one sequence");

  std::vector<Piece> round;
  const auto add = [&](CachedTokens& cached_tokens, const Prefix* prefix, Sequence* sequence) {
    const int64_t cached = std::exchange(cached_tokens.cached, std::ssize(cached_tokens.tokens));
    if (cached < cached_tokens.cached)
      round.push_back({prefix, sequence, std::span(cached_tokens.tokens).subspan(cached)});
  };
  for (Sequence* sequence : running_) {
    add(*sequence->prefix, sequence->prefix, nullptr);
    add(*sequence, sequence->prefix, sequence);
  }
  return round;
}

void Scheduler::restart(Sequence& sequence, Prefix& prefix) {
  release(sequence);
  sequence.prefix = &prefix;
  std::erase(running_, &sequence);
  waiting_.push_front(&sequence);
}

bool Scheduler::extend_running() {
  const size_t before = running_.size();
  for (size_t i = 0; i < running_.size();) {
    if (missing_pages(*running_[i]) <= std::ssize(free_pages_)) {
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
  const auto may_grow = [](const Sequence* one) { return std::ssize(one->pages) < pages_for(one->most_tokens); };
  int64_t spare = std::ranges::count_if(running_, may_grow);
  for (int64_t tokens = 0; !waiting_.empty() && std::ssize(running_) < limits_.running; waiting_.pop_front()) {
    Sequence& next = *waiting_.front();
    const int64_t needs = std::ssize(next.tokens) + (next.prefix->users == 0 ? std::ssize(next.prefix->tokens) : 0);
    const bool fits = missing_pages(next) + missing_pages(*next.prefix) + spare <= std::ssize(free_pages_);
    if (!fits || (tokens > 0 && needs > 1 && tokens + needs > limits_.new_tokens)) return;
    tokens += needs;
    ++next.prefix->users;
    grow(*next.prefix);
    grow(next);
    running_.push_back(&next);
    if (may_grow(&next)) ++spare;
  }
}

int64_t Scheduler::missing_pages(const CachedTokens& cached_tokens) {
  return pages_for(std::ssize(cached_tokens.tokens)) - std::ssize(cached_tokens.pages);
}

void Scheduler::grow(CachedTokens& cached_tokens) {
  while (missing_pages(cached_tokens) > 0)
    cached_tokens.pages.push_back(free_pages_.extract(free_pages_.begin()).value());
}

void Scheduler::clear(CachedTokens& cached_tokens) {
  free_pages_.insert(cached_tokens.pages.begin(), cached_tokens.pages.end());
  cached_tokens.pages.clear();
  cached_tokens.cached = 0;
}

void Scheduler::release(Sequence& sequence) {
  clear(sequence);
  if (--sequence.prefix->users == 0) clear(*sequence.prefix);
}

}  // namespace burnish
