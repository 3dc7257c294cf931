#include "serve/request_queue.h"

#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "serve/refusal.h"

namespace burnish {
namespace {

void catch_up(Completion& behind, const Completion& ahead) {
  const auto extend = [](auto& items, const auto& all) {
    items.insert(items.end(), all.begin() + std::ssize(items), all.end());
  };
  extend(behind.tokens, ahead.tokens);
  extend(behind.log_probs, ahead.log_probs);
  extend(behind.rankings, ahead.rankings);
  extend(behind.prompt_rankings, ahead.prompt_rankings);
  behind.ended = ahead.ended;
}

Refusal closing_down() { return {503, "the server is closing."}; }

}  // namespace

RequestQueue::Entry::Entry(RequestQueue& queue) : queue_(queue) {
  const std::scoped_lock lock(queue_.mutex_);
  if (queue_.is_closed_) throw closing_down();
  if (queue_.entries_.size() >= queue_.capacity_) {
    throw Refusal(429, fmt::format("the server has {} already.", counted(std::ssize(queue_.entries_), "request")),
                  "Try again shortly, or raise the server's max_requests.");
  }
  queue_.entries_[id_ = queue_.next_id_++] = this;
}

RequestQueue::Entry::~Entry() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.entries_.erase(id_);
  if (shared_.is_done()) return;
  // While a trainer steps, nothing takes the changes, and they must not pile up.
  auto& changes = queue_.changes_.get_ref<Json::array_t&>();
  if (std::erase_if(changes, [&](const Json& work) { return member(work, "id") == id_; }) == 0)
    changes.emplace_back(id_);
}

void RequestQueue::Entry::submit(Json work, size_t sequences, bool streams) {
  own_.sequences.resize(sequences);
  work["id"] = id_;
  const std::scoped_lock lock(queue_.mutex_);
  shared_ = own_;
  streams_ = streams;
  queue_.changes_.push_back(std::move(work));
  queue_.changed_.notify_one();
}

const RequestProgress& RequestQueue::Entry::wait() {
  std::unique_lock lock(queue_.mutex_);
  woken_.wait_for(lock, std::chrono::milliseconds(100), [&] { return has_news_ || queue_.is_closed_; });
  if (queue_.is_closed_ && !shared_.is_done()) throw closing_down();
  if (!std::exchange(has_news_, false)) return own_;
  for (size_t i = 0; i < own_.sequences.size(); ++i) {
    catch_up(own_.sequences[i].completion, shared_.sequences[i].completion);
    own_.sequences[i].is_done = shared_.sequences[i].is_done;
  }
  own_.version = shared_.version;
  own_.has_several_versions = shared_.has_several_versions;
  return own_;
}

Json RequestQueue::take_changes(int milliseconds) {
  std::unique_lock lock(mutex_);
  if (milliseconds > 0)
    changed_.wait_for(lock, std::chrono::milliseconds(milliseconds), [&] { return !changes_.empty(); });
  return std::exchange(changes_, Json::array());
}

void RequestQueue::deliver(int64_t id, size_t sequence, const Generation& generation, int64_t version) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  Entry& entry = *found->second;
  RequestProgress& progress = entry.shared_;
  catch_up(progress.sequences[sequence].completion, generation.completion);
  progress.sequences[sequence].is_done = generation.is_done();
  if (std::exchange(progress.version, version).value_or(version) != version) progress.has_several_versions = true;
  if (!entry.streams_ && !(generation.is_done() && progress.is_done())) return;
  entry.has_news_ = true;
  entry.woken_.notify_one();
}

void RequestQueue::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  for (const auto& [id, entry] : entries_) entry->woken_.notify_one();
}

}  // namespace burnish
