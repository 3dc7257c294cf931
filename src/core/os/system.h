#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include <sys/types.h>

namespace burnish {

/// A link to this process's executable, which holds even when the file has been replaced.
inline const std::filesystem::path own_executable = "/proc/self/exe";

/// What tells this machine from others. Containers on one machine have the same.
std::string machine_id();

struct ProcessStatus {
  pid_t group = 0;
  bool has_terminal = false;
};

/// None when there is no such process.
std::optional<ProcessStatus> status_of_process(int64_t id);

/// Swaps two existing files or folders in one step. Returns false when that cannot be done.
bool exchange_paths(const std::filesystem::path& one, const std::filesystem::path& other);

/// Has the disk start on these bytes of a file, without waiting for it.
void start_writeback(int descriptor, int64_t offset, int64_t bytes);

/// The path of a new file that lives in this process's memory alone.
std::string file_in_memory(const char* name);

}  // namespace burnish
