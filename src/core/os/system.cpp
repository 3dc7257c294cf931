#include "core/os/system.h"

#include <array>
#include <cstdio>
#include <fstream>
#include <sstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

namespace burnish {

std::string machine_id() {
  // Containers on one machine differ in name and machines may not, so the kernel's own id comes first.
  if (std::string id; std::ifstream("/proc/sys/kernel/random/boot_id") >> id) return id;
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<ProcessStatus> status_of_process(int64_t id) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", id)), status);
  // After the program's name come its state, parent, process group, session and terminal; see proc(5).
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  pid_t group = 0;
  int terminal = 0;
  if (!(fields >> skipped >> skipped >> group >> skipped >> terminal)) return std::nullopt;
  return ProcessStatus{group, terminal != 0};
}

bool exchange_paths(const std::filesystem::path& one, const std::filesystem::path& other) {
  return ::renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE) == 0;
}

void start_writeback(int descriptor, int64_t offset, int64_t bytes) {
  ::sync_file_range(descriptor, offset, bytes, SYNC_FILE_RANGE_WRITE);
}

std::string file_in_memory(const char* name) { return fmt::format("/proc/self/fd/{}", ::memfd_create(name, 0)); }

}  // namespace burnish
