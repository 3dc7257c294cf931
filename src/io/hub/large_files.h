#pragma once

#include "io/hub/hub_writer.h"

namespace burnish {

struct LargeFile {
  Path path;
  std::string sha256;
  int64_t size = 0;
};

/// Puts a file into a repository's Git LFS store, unless it is there. If the store takes it in parts, a later call goes
/// on after the last part that arrived.
void upload_large_file(HubWriter& hub, const std::string& repository, const std::string& branch, const LargeFile& file,
                       const DownloadProgress& progress);

}  // namespace burnish
