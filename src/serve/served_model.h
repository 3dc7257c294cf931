#pragma once

#include <optional>
#include <string>

#include "data/replies/reply_reader.h"
#include "engine/policy.h"
#include "sampler/sampling.h"

namespace burnish {

/// A model, or one adapter on a base, under the name by which requests ask for it.
struct ServedModel {
  /// As Sampling::max_new_tokens, this leaves the limit to each request.
  static constexpr int64_t unlimited = 1 << 24;

  std::string name;
  Policy& policy;
  const Formatter& formatter;
  /// What holds where a request says nothing.
  Sampling sampling;
  /// See PromptForm.
  std::string template_variables;
  /// The server makes one if there is a chat template.
  std::optional<ReplyReader> reader;
};

}  // namespace burnish
