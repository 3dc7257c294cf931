#include "data/readers/converters.h"

#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "core/error.h"
#include "core/os/child.h"
#include "core/os/system.h"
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

struct Converter {
  const char* program;
  const char* format;
  const char* libraries;
  /// What its files can be saved as instead.
  const char* other_format;
};

/// Beside the program in a build, and off the PATH once installed.
Path path_of(const Converter& converter) {
  const Path folder = std::filesystem::read_symlink(own_executable).parent_path();
  const Path built = folder / converter.program;
  return exists(built) ? built : folder.parent_path() / "libexec/burnish" / converter.program;
}

Converted convert(const Converter& converter, const Path& path, const Bytes& bytes, const std::string& part,
                  const Path& scratch) {
  const Path program = path_of(converter);
  if (!exists(program)) {
    throw InputError(fmt::format("{}: is {}, and {} is missing.", path.string(), converter.format, program.string()),
                     fmt::format("Build Burnish where CMake finds {}, or save the rows as {}.", converter.libraries,
                                 converter.other_format));
  }
  if (!is_regular_file(path) || InputFile(path).size() != bytes.size()) {
    throw InputError(fmt::format("{}: is {} in a pipe or a compressed file.", path.string(), converter.format),
                     "Save it as a file of its own.");
  }
  std::vector<std::string> words = {program, path};
  if (!part.empty()) words.push_back(part);
  Pipe rows;
  Pipe remarks;
  Child child({.words = words, .environment = this_environment(), .out = rows.input(), .err = remarks.input()});
  Bytes text = rows.drain(scratch);
  const std::string remark = printable(remarks.drain(scratch).view());
  while (!child.status()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (child.status() == 0) return {std::move(text), remark};
  throw InputError(fmt::format("{}: cannot be read as {}: {}", path.string(), converter.format,
                               remark.empty() ? "the reader crashed." : remark),
                   fmt::format("If the file is cut short or damaged, copy it again. Or save the rows as {}.",
                               converter.other_format));
}

}  // namespace

bool is_arrow_or_parquet(std::string_view bytes) {
  return bytes.starts_with("PAR1") || bytes.starts_with("ARROW1") || bytes.starts_with("\xff\xff\xff\xff");
}

bool is_workbook(std::string_view bytes) {
  // A zip archive lists its files at its end.
  constexpr size_t list_bytes = 1 << 20;
  return bytes.starts_with("PK\x03\x04") &&
         bytes.find("xl/workbook.xml", bytes.size() - std::min(bytes.size(), list_bytes)) != std::string_view::npos;
}

Converted arrow_as_json_lines(const Path& path, const Bytes& bytes, const Path& scratch) {
  const char* format = bytes.view().starts_with("PAR1") ? "Parquet" : "Arrow";
  return convert({"burnish-arrow", format, "libarrow and libparquet", "JSON Lines"}, path, bytes, "", scratch);
}

Converted sheet_as_csv(const Path& path, const Bytes& bytes, const std::string& sheet, const Path& scratch) {
  return convert({"burnish-xlsx", "a workbook", "FreeXL", "CSV UTF-8"}, path, bytes, sheet, scratch);
}

}  // namespace burnish
