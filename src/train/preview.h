#pragma once

#include <optional>
#include <string>

#include "data/examples/formatter.h"
#include "report/console.h"
#include "sampler/rollouts.h"

namespace burnish {

/// One question, put to the model before and after training.
class Preview {
 public:
  /// With an empty question there is no preview.
  Preview(std::string question, int64_t max_new_tokens, std::optional<bool> asks_in_chat, const ModelSpec& model_spec,
          const Formatter& formatter);

  /// Prints the question and the greedy answer, and returns the answer.
  std::optional<std::string> show(std::string_view when, Policy& policy, Console& console) const;

 private:
  std::string question_;
  const Tokenizer& tokenizer_;
  Example prompt_;
  Sampling sampling_;
};

}  // namespace burnish
