#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/hub_snapshot.h"

namespace burnish {

/// Picks some of a folder's files, by their paths from it.
using ChooseFiles = std::function<std::vector<std::string>(std::vector<std::string> names)>;

/// Brings the chosen files of a data set on the hub into the Hugging Face cache, and returns their paths. A data set
/// that was listed before costs one request, and is used even when that fails.
std::vector<Path> fetch_dataset(const std::string& name, const std::string& revision, const ChooseFiles& choose,
                                const HubSettings& settings, const DownloadProgress& progress = {});

}  // namespace burnish
