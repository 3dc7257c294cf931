#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "serve/episodes.h"
#include "serve/http_server.h"
#include "serve/sampler_service.h"

namespace burnish {

/// The most tokens that a server lets one sequence of this model have. Throws InputError when the options ask for more
/// than it can read.
int64_t served_length(const ServerOptions& options, const DecoderConfig& config);

/// Answers OpenAI's requests with some models. The leading rank listens, and every rank calls this alike.
class Server final : private Endpoints {
 public:
  /// One that `records` keeps episodes, and gives its first model to a request that names any.
  Server(const ServerOptions& options, std::vector<ServedModel> models, const SamplerSettings& settings, RandomKey key,
         bool records);
  ~Server() override;

  [[nodiscard]] const std::string& base_url() const { return base_url_; }

  /// See SamplerService. Requests wait while `work` is not called.
  void work(int64_t version, int milliseconds) { service_.work(version, milliseconds); }
  void commit_memory() { service_.commit_memory(); }
  void release_memory() { service_.release_memory(); }

  /// See Episodes. Only the leading rank has any.
  std::vector<Episode> take_episodes(const std::optional<std::vector<std::string>>& names) {
    return episodes_->take(names);
  }

 private:
  class Answer;

  [[nodiscard]] Json list_models() const override;
  std::unique_ptr<PendingResponse> start(const std::string& body, bool is_chat, const std::string& episode) override;
  [[nodiscard]] size_t model_named_in(const Json& body) const;

  std::vector<ServedModel> models_;
  std::time_t started_ = std::time(nullptr);
  std::atomic<uint64_t> requests_ = 0;
  RequestQueue queue_;
  SamplerService service_;
  std::optional<Episodes> episodes_;
  std::optional<HttpServer> http_;
  std::string base_url_;
};

}  // namespace burnish
