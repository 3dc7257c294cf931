#include "sampler/scheduler.h"

#include <algorithm>

#include "core/error.h"

namespace burnish {

void Strand::add_rows(int64_t position, std::vector<Run>& rows) const {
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
  const auto add = [&](Strand& strand, const Stem* stem, Sequence* sequence) {
    const int64_t cached = std::exchange(strand.cached, std::ssize(strand.tokens));
    if (cached < strand.cached) round.push_back({stem, sequence, std::span(strand.tokens).subspan(cached)});
  };
  for (Sequence* sequence : running_) {
    add(*sequence->stem, sequence->stem, nullptr);
    add(*sequence, sequence->stem, sequence);
  }
  return round;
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
    const int64_t needs = std::ssize(next.tokens) + (next.stem->users == 0 ? std::ssize(next.stem->tokens) : 0);
    const bool fits = missing_pages(next) + missing_pages(*next.stem) + spare <= std::ssize(free_pages_);
    if (!fits || (tokens > 0 && needs > 1 && tokens + needs > limits_.new_tokens)) return;
    tokens += needs;
    ++next.stem->users;
    grow(*next.stem);
    grow(next);
    running_.push_back(&next);
    if (may_grow(&next)) ++spare;
  }
}

int64_t Scheduler::missing_pages(const Strand& strand) {
  return pages_for(std::ssize(strand.tokens)) - std::ssize(strand.pages);
}

void Scheduler::grow(Strand& strand) {
  while (missing_pages(strand) > 0) strand.pages.push_back(free_pages_.extract(free_pages_.begin()).value());
}

void Scheduler::clear(Strand& strand) {
  free_pages_.insert(strand.pages.begin(), strand.pages.end());
  strand.pages.clear();
  strand.cached = 0;
}

void Scheduler::release(Sequence& sequence) {
  clear(sequence);
  if (--sequence.stem->users == 0) clear(*sequence.stem);
}

}  // namespace burnish
