#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/error.h"

namespace burnish {

/// Another rank did not answer. The real cause most likely lies there.
class PeerLost : public Error {
 public:
  using Error::Error;
};

/// How the work of one rank ended, or that of the whole job.
struct Ending {
  enum class Kind {
    /// In good order: done, or saved after a signal.
    finished,
    /// By an error of its own.
    failed,
    /// By PeerLost.
    peer_lost,
    /// The process is gone or frozen, and gave no reason.
    died,
  };

  Kind kind = Kind::finished;
  /// The exit status.
  int status = 0;
  /// The rank that it is about.
  int rank = 0;
  std::string message;

  [[nodiscard]] std::string encode() const;
  [[nodiscard]] static std::optional<Ending> decode(std::string_view text);
};

/// How a job of `size` ranks ends, from how its ranks did, in the order in which that became known. The first cause
/// counts, and not what it did to the other ranks. None while more must be heard; once `has_timed_out`, any failure
/// decides.
std::optional<Ending> job_ending(std::span<const Ending> endings, int size, bool has_timed_out);

}  // namespace burnish
