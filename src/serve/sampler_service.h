#pragma once

#include <deque>
#include <map>
#include <span>

#include "sampler/sampler.h"
#include "serve/request.h"
#include "serve/request_queue.h"

namespace burnish {

/// Runs the requests of the leading rank's queue, with a sampler for each model. Every rank calls it alike.
class SamplerService {
 public:
  /// The models share the memory of `settings`. They and the queue must outlive it.
  SamplerService(std::span<const ServedModel> models, SamplerSettings settings, RandomKey key, RequestQueue& queue);

  /// What the queue is to get for a request. Without a seed, its draws follow from `label` and the policy's version.
  static Json work_for(const ApiRequest& request, size_t model, const std::string& label);

  /// Takes in new requests, for which it waits up to this long if it has none, and draws a token for each sequence.
  void work(int64_t version, int milliseconds);

  /// See Sampler.
  void commit_memory();
  void release_memory();

 private:
  struct Running {
    size_t model = 0;
    Sampling sampling;
    int replica = 0;
    /// Its sequences have consecutive tickets.
    Sampler::Ticket first = 0;
    size_t count = 0;
    size_t unfinished = 0;
  };

  void start(const Json& work, int64_t version);
  void cancel(int64_t id);

  std::span<const ServedModel> models_;
  RandomKey key_;
  RequestQueue& queue_;
  const Ranks& ranks_;
  std::map<int64_t, Running> running_;
  std::deque<Sampler> samplers_;
  /// For each sampler, the request of each unfinished sequence.
  std::vector<std::map<Sampler::Ticket, int64_t>> owners_;
};

}  // namespace burnish
