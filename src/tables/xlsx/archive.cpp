#include "tables/xlsx/archive.h"

#include <array>
#include <memory>

#include <fmt/format.h>
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include "core/error.h"
#include "core/os/system.h"

namespace burnish {
namespace {

/// FreeXL counts bytes in an int.
constexpr size_t most_bytes = 1 << 30;

void check(bool succeeded) {
  if (!succeeded) throw InputError("it is not a whole zip archive.");
}

}  // namespace

WorkbookParts read_parts(const std::string& path) {
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  check(archive != nullptr);
  WorkbookParts parts;
  size_t bytes = 0;
  std::array<char, 1 << 16> piece{};
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    std::array<char, 512> letters{};
    unz_file_info64 info{};
    check(status == UNZ_OK && unzGetCurrentFileInfo64(archive.get(), &info, letters.data(), letters.size() - 1, nullptr,
                                                      0, nullptr, 0) == UNZ_OK);
    const std::string name = letters.data();
    if (!name.ends_with(".xml") && !name.ends_with(".rels")) continue;
    check(unzOpenCurrentFile(archive.get()) == UNZ_OK);
    std::string& content = parts[name];
    for (int count = 0; (count = unzReadCurrentFile(archive.get(), piece.data(), piece.size())) != 0;) {
      check(count > 0);
      bytes += count;
      if (bytes > most_bytes) throw InputError("it unpacks to more than 1 GiB.");
      content.append(piece.data(), count);
    }
    // This checks the CRC.
    check(unzCloseCurrentFile(archive.get()) == UNZ_OK);
  }
  return parts;
}

std::string write_parts(const WorkbookParts& parts) {
  const std::string path = file_in_memory("workbook");
  zipFile archive = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  bool is_written = archive != nullptr;
  for (const auto& [name, content] : parts) {
    const zip_fileinfo info{};
    is_written = is_written &&
                 zipOpenNewFileInZip(archive, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, 0, 0) == ZIP_OK &&
                 zipWriteInFileInZip(archive, content.data(), content.size()) == ZIP_OK &&
                 zipCloseFileInZip(archive) == ZIP_OK;
  }
  if (!is_written || zipClose(archive, nullptr) != ZIP_OK) throw Error("there is no memory for a copy of it.");
  return path;
}

}  // namespace burnish
