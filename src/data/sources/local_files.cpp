#include "data/sources/local_files.h"

#include <algorithm>

#include <fmt/format.h>
#include <glob.h>

#include "core/error.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

/// `above` holds the folders on the way here, to which a link may lead back.
std::error_code add_names(const Path& folder, const Path& prefix, std::vector<Path> above, FileNames& names,
                          FileNames& unread) {
  std::error_code error;
  const Path real = fs::canonical(folder, error);
  if (error || std::ranges::count(above, real) > 0) return error;
  above.push_back(real);
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry); entry.increment(error)) {
    const Path own = entry->path().filename();
    if (std::error_code dangling; !entry->is_directory(dangling)) {
      names.push_back(prefix / own);
    } else if (!own.native().starts_with('.') && add_names(entry->path(), prefix / own, above, names, unread)) {
      unread.push_back(prefix / own);
    }
  }
  return error;
}

std::vector<Path> globbed(const std::string& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);
  std::vector<Path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

}  // namespace

FileNames names_under(const Path& folder, FileNames& unread) {
  FileNames names;
  if (const std::error_code error = add_names(folder, {}, {}, names, unread)) {
    throw InputError(fmt::format("{}: cannot be read: {}.", folder.string(), error.message()),
                     "Check its permissions.");
  }
  std::ranges::sort(names);
  return names;
}

std::vector<Path> files_matching(const std::string& pattern) {
  std::vector<Path> files;
  if (const size_t deep = ("/" + pattern + "/").find("/**/"); deep == std::string::npos) {
    files = globbed(pattern);
    std::erase_if(files, [](const Path& file) { return is_directory(file); });
  } else {
    for (const Path& top : globbed(deep == 0 ? "./" : pattern.substr(0, deep))) {
      FileNames unread;
      for (const std::string& name : names_under(top, unread)) {
        if (fits_pattern(name, pattern.substr(deep))) files.push_back(deep == 0 ? Path(name) : top / name);
      }
      if (unread.empty()) continue;
      throw InputError(fmt::format("{}: cannot be read.", (top / unread[0]).string()), "Check its permissions.");
    }
  }
  std::ranges::sort(files, {}, &Path::native);
  return files;
}

}  // namespace burnish
