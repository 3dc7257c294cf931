#pragma once

#include <optional>
#include <string>

#include "core/options.h"
#include "io/hub.h"

namespace burnish {

struct ModelOptions {
  std::string name;
  std::string revision = "main";
  std::string adapter;
  std::string tokenizer;

  void declare(OptionTable& table);
};

/// The local folders of a job's model.
struct ModelFiles {
  Path base;
  /// How a saved adapter refers to its base: by hub name, or by a path that holds from any working folder.
  std::string base_name;
  /// Of a base from the hub, when it is not the main branch.
  std::optional<std::string> base_revision;
  std::optional<Path> adapter;
  Path tokenizer;
};

/// Finds the folders, and downloads what is missing. An adapter may stand for the model: it names its own base.
ModelFiles find_model(const ModelOptions& options, bool with_weights, const DownloadProgress& progress);

}  // namespace burnish
