#pragma once

#include <string>
#include <vector>

#include "serve/request.h"
#include "serve/request_queue.h"

namespace burnish {

/// Writes a request's completions in OpenAI's forms. The chunks of a stream add up to the whole response.
class ApiResponse {
 public:
  /// The request and the model must outlive it. The key makes its ids.
  ApiResponse(const ApiRequest& request, const ServedModel& model, RandomKey key);

  /// Once it is done.
  Json whole(const RequestProgress& progress);
  /// With what has come since the last call.
  std::vector<Json> chunks(const RequestProgress& progress);
  /// What the client is told of one choice.
  [[nodiscard]] Message message_of(size_t index, const RequestProgress::Sequence& sequence) const;

 private:
  /// How much of a choice has been written.
  struct Written {
    size_t tokens = 0;
    std::string content;
    std::string reasoning;
    size_t characters = 0;
    bool is_done = false;
  };

  [[nodiscard]] Json calls_of(const Message& message, size_t index) const;
  /// The part of a choice that has not been written yet.
  Json rest_of(size_t index, const RequestProgress::Sequence& sequence);
  [[nodiscard]] Json with_choices(Json choices) const;
  [[nodiscard]] Json usage_of(const RequestProgress& progress) const;
  [[nodiscard]] std::span<const TokenId> tokens_of(const Completion& completion) const;

  const ApiRequest& request_;
  const ServedModel& model_;
  Sampling sampling_;
  RandomKey key_;
  std::time_t created_ = std::time(nullptr);
  std::vector<Written> written_;
};

}  // namespace burnish
