#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "data/replies/live_chat.h"
#include "objective/trajectory.h"
#include "serve/response.h"

namespace burnish {

/// All that was drawn for the requests with one name, or for one conversation without a name.
struct Episode {
  std::string name;
  Trajectory trajectory;
  /// Of the policy. The trajectory is off policy unless that drew all of it, at the model's temperature.
  int64_t version = 0;
};

/// Records what a server draws, for training. Safe to use from many threads at once.
class Episodes {
  struct Thread;

 public:
  /// One request's part. A request that repeats an earlier one with its reply, and adds to that, continues it. The
  /// reply then keeps the tokens that were drawn.
  class Turn {
   public:
    /// It may change the request's prompt in that way. The request and the model must outlive it.
    Turn(Episodes& episodes, const std::string& name, ApiRequest& request, const ServedModel& model);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    /// Without `finish`, nothing is recorded.
    ~Turn();

    void finish(const RequestProgress& progress, const ApiResponse& response);
    /// It tells this turn from the others of its episode, whatever order the episodes run in.
    [[nodiscard]] const std::string& label() const { return label_; }

   private:
    bool continues(const Thread& earlier);

    Episodes& episodes_;
    const ApiRequest& request_;
    const ServedModel& model_;
    std::string label_;
    /// The first choice goes into it.
    std::list<Thread>::iterator thread_;
    std::optional<LiveChat> chat_;
    bool is_finished_ = false;
  };

  /// Those with these names, or else all that have no request under way, in the order of their first requests. Throws
  /// InputError, and takes none, if a name has no such episode.
  std::vector<Episode> take(const std::optional<std::vector<std::string>>& names);

 private:
  /// One conversation, or one text that requests have continued.
  struct Thread {
    Episode episode;
    std::optional<LiveChat> chat;
    /// Of its first prompt.
    size_t messages = 0;
    bool is_busy = false;
  };

  std::mutex mutex_;
  std::list<Thread> threads_;
  std::map<std::string, int64_t> turns_;
};

}  // namespace burnish
