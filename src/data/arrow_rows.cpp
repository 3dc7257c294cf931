#include "data/arrow_rows.h"

#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "core/child.h"
#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

class Pipe {
 public:
  Pipe() {
    if (::pipe2(ends_.data(), O_CLOEXEC) != 0) throw Error("no pipe can be made.", "Raise the limit on open files.");
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    for (const int end : ends_) ::close(end);
  }

  [[nodiscard]] int input() const { return ends_[1]; }

  /// All that a child, which has the input, writes.
  Bytes drain(const Path& scratch) {
    ::close(std::exchange(ends_[1], -1));
    return spool_pipe(ends_[0], scratch);
  }

 private:
  std::array<int, 2> ends_{};
};

/// Beside the program in a build, and off the PATH once installed.
Path helper_path() {
  const Path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const Path installed = folder.parent_path() / "libexec/burnish/burnish-arrow";
  return exists(folder / "burnish-arrow") ? folder / "burnish-arrow" : installed;
}

}  // namespace

bool is_arrow_or_parquet(std::string_view bytes) {
  return bytes.starts_with("PAR1") || bytes.starts_with("ARROW1") || bytes.starts_with("\xff\xff\xff\xff");
}

Bytes arrow_as_json_lines(const Path& path, const Bytes& bytes, const Path& scratch) {
  const char* format = bytes.view().starts_with("PAR1") ? "Parquet" : "Arrow";
  const Path helper = helper_path();
  if (!exists(helper)) {
    throw InputError(fmt::format("{}: is {}, and {} is missing.", path.string(), format, helper.string()),
                     "Build Burnish where CMake finds libarrow and libparquet, or save the rows as JSON Lines.");
  }
  if (!is_regular_file(path) || InputFile(path).size() != bytes.size()) {
    throw InputError(fmt::format("{}: is {} in a pipe or a compressed file.", path.string(), format),
                     "Save it as a file of its own.");
  }
  Pipe rows;
  Pipe complaints;
  Child child({.words = {helper, path}, .out = rows.input(), .err = complaints.input()});
  Bytes lines = rows.drain(scratch);
  const Bytes complaint = complaints.drain(scratch);
  while (!child.status()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (child.status() == 0) return lines;
  throw InputError(fmt::format("{}: cannot be read as {}: {}", path.string(), format,
                               complaint.size() > 0 ? printable(complaint.view()) : "the reader crashed."),
                   "If the file is cut short or damaged, copy or write it again.");
}

}  // namespace burnish
