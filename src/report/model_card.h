#pragma once

#include <string>

#include "io/formats/json.h"

namespace burnish {

constexpr const char* model_card_name = "README.md";

/// What the hub shows of a result.
struct ModelCard {
  std::string name;
  std::string method;
  /// A name on the hub, or an absolute path.
  std::string base;
  bool is_adapter = false;
  bool is_reward_model = false;
  std::vector<std::string> datasets;
  /// Named as the base is, if it had one.
  std::string teacher;
  /// For an adapter whose base stops on fewer tokens: those to stop on.
  std::vector<int32_t> stop_tokens;
  /// For an adapter that has more tokens than its base: how many.
  int64_t vocabulary = 0;
  /// For an adapter whose base also reads images: it has the names of that class.
  bool needs_multimodal_class = false;
  /// For the result of `merge`: the adapter that was folded in, if any, named as the base is.
  std::string merged_adapter;
  /// The last step, and its metrics. For the result of `merge`, the figures of its check.
  Json results = Json::object();

  /// Leaves a README that the user has written or edited.
  void write(const Path& folder) const;
};

/// Whether the file is a card, just as it was written.
bool is_untouched_card(const Path& file);

}  // namespace burnish
