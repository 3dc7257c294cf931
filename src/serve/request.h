#pragma once

#include <optional>
#include <string>
#include <vector>

#include "serve/served_model.h"

namespace burnish {

/// A request to one of OpenAI's two endpoints, read and checked.
struct ApiRequest {
  /// Throws InputError for a field that is wrong, or that cannot be honoured.
  ApiRequest(const Json& body, bool to_chat, const ServedModel& model);

  /// Throws InputError unless the model can read each prompt, and it leaves room for the completion.
  void check_lengths(const ServedModel& model) const;
  [[nodiscard]] size_t choices() const { return prompts.size() * samples; }

  bool is_chat;
  Conversation chat;
  std::vector<Example> prompts;
  size_t samples = 1;
  /// The fields that `sampling_of` reads.
  Json sampling = Json::object();
  std::optional<int64_t> seed;
  std::optional<int64_t> max_tokens;
  std::vector<std::string> stops;
  std::optional<int64_t> top_log_probs;
  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;
  bool wants_token_ids = false;
  bool allows_several_calls = true;

 private:
  void read_chat(const Json& body, const ServedModel& model);
  void read_prompts(const Json& body, const ServedModel& model);
  void read_sampling(const Json& body, const ServedModel& model);
};

/// The model's own, with a request's changes. Every rank makes it from the same fields.
Sampling sampling_of(const Json& fields, const ServedModel& model);

}  // namespace burnish
