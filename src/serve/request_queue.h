#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "io/formats/json.h"
#include "sampler/generation.h"

namespace burnish {

/// What a request has got so far.
struct RequestProgress {
  struct Sequence {
    Completion completion;
    bool is_done = false;
  };

  /// The samples of each prompt in turn.
  std::vector<Sequence> sequences;
  /// That of the policy, once it has drawn a token.
  std::optional<int64_t> version;
  bool has_several_versions = false;

  [[nodiscard]] bool is_done() const { return std::ranges::all_of(sequences, &Sequence::is_done); }
};

/// Between the threads that answer requests and the one that samples.
class RequestQueue {
 public:
  /// A request's place, which it holds until it is answered or its client has left.
  class Entry {
   public:
    /// Throws Refusal when the queue is full or closed.
    explicit Entry(RequestQueue& queue);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    /// Cancels what has not ended.
    ~Entry();

    /// `work` is for SamplerService. One that `streams` is woken for each token.
    void submit(Json work, size_t sequences, bool streams);
    /// Waits a short while for more. Throws Refusal when the queue has closed.
    const RequestProgress& wait();

   private:
    friend RequestQueue;

    RequestQueue& queue_;
    int64_t id_ = 0;
    bool streams_ = false;
    bool has_news_ = false;
    std::condition_variable woken_;
    /// The sampling thread writes to the first, and only the request's own reads the second.
    RequestProgress shared_;
    RequestProgress own_;
  };

  explicit RequestQueue(size_t capacity) : capacity_(capacity) {}

  /// A list of the work that was submitted, each with its "id", and of bare ids for what was cancelled. Waits up to
  /// this long while it would be empty.
  Json take_changes(int milliseconds);
  void deliver(int64_t id, size_t sequence, const Generation& generation, int64_t version);
  void close();

 private:
  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int64_t, Entry*> entries_;
  Json changes_ = Json::array();
  int64_t next_id_ = 0;
  bool is_closed_ = false;
};

}  // namespace burnish
