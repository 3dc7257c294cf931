#pragma once

#include <filesystem>

#include "io/hub/hub.h"
#include "model/config.h"
#include "model/loading/files.h"

namespace burnish {

/// Copies the files that say how a multimodal model's images and sound are prepared. The adapter's come first.
inline void copy_processor_files(const ModelFiles& files, const DecoderConfig& config, const Path& folder) {
  if (config.outer_json.is_null()) return;
  for (const std::string_view name : processor_files) {
    const Path own = files.adapter.value_or(files.base) / name;
    if (const Path file = exists(own) ? own : files.base / name; exists(file))
      write_file(folder / name, read_file(file));
  }
}

}  // namespace burnish
