#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "io/files/files.h"
#include "io/hub/settings.h"

namespace burnish {

/// What a multimodal model has beside its tokenizer.
constexpr std::array<std::string_view, 3> processor_files = {"preprocessor_config.json", "processor_config.json",
                                                             "video_preprocessor_config.json"};

/// Called now and then while a file downloads, and once with `done == total`. Before a pause that the hub asks for, it
/// gets the repository's name, the seconds as `done`, and `hub_pause` as `total`.
using DownloadProgress = std::function<void(std::string_view file, int64_t done, int64_t total)>;
constexpr int64_t hub_pause = -1;

struct ModelRequest {
  /// A folder, or a hub name such as "HuggingFaceTB/SmolLM2-135M-Instruct".
  std::string name;
  /// A branch, tag or commit of the hub repository.
  std::string revision = "main";
  /// When false, only the configs, the tokenizer and the chat template are fetched.
  bool with_weights = true;
  DownloadProgress progress;
};

/// The folder that holds a model or an adapter: the named folder itself, or its snapshot in the Hugging Face cache,
/// after downloading whatever is missing there. A whole copy in the cache costs one request, and is used even when
/// that fails. A bad name or a refusal by the hub is an InputError, and a failing network an Error.
Path model_folder(const ModelRequest& request);

/// The same, with settings other than the environment's.
Path model_folder(const ModelRequest& request, const HubSettings& settings);

}  // namespace burnish
