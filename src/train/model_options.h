#pragma once

#include <string>

#include "core/options.h"
#include "engine/weights/weight_files.h"
#include "io/hub/hub.h"

namespace burnish {

struct ModelOptions {
  std::string name;
  std::string revision = "main";
  std::string adapter;
  std::string tokenizer;
  bool allows_other_base = false;
  std::string cache_dir;
  std::string rope_scaling;
  /// A secret, which the option table never holds.
  std::string token;

  void declare(OptionTable& table);
  /// Only those that do not name one model.
  void declare_common(OptionTable& table);
};

/// Finds the folders, and downloads what is missing. An adapter may stand for the model: it names its own base.
/// Throws InputError when an adapter records another base than the one found.
/// `cache_dir` and `token` also hold for all that the process downloads later.
ModelFiles find_model(const ModelOptions& options, bool with_weights, const DownloadProgress& progress);

}  // namespace burnish
