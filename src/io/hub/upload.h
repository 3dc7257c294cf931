#pragma once

#include <map>
#include <optional>

#include "io/hub/hub_writer.h"

namespace burnish {

/// One commit.
struct UploadRequest {
  /// Local files, by their paths in the repository.
  std::map<std::string, Path> files;
  std::string message;
  /// Whether a file of the repository that is not among those is to be deleted.
  std::function<bool(const std::string& name)> is_stale;
};

struct UploadResult {
  /// Empty if none was needed, or if its answer was lost.
  std::string commit;
  std::vector<std::string> changed;
  std::vector<std::string> deleted;
  /// Those that the repository's .gitignore keeps out.
  std::vector<std::string> ignored;
};

/// Throws InputError unless it is NAME or OWNER/NAME, as the hub allows them.
void check_repository_name(const std::string& name);

/// A branch of a model's repository on the hub. A refusal is an InputError, and any other failure an Error.
class HubRepository {
 public:
  /// Creates it and the branch if they are not there. A name without an owner is the token's user's. A new repository
  /// is private unless `is_private` is false. One that is there stays as it is, and is refused if it is public but
  /// should be private.
  HubRepository(const HubSettings& settings, std::string name, std::string branch, std::optional<bool> is_private,
                DownloadProgress progress);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string url() const { return hub_.settings().endpoint + "/" + name_; }
  [[nodiscard]] bool is_private() const { return is_private_; }

  /// Nothing shows in the repository until all has arrived. Another call sends only what is still missing.
  UploadResult upload(const UploadRequest& request);

 private:
  [[nodiscard]] std::string api(std::string_view verb) const;
  void create(bool is_private);

  HubWriter hub_;
  std::string name_;
  std::string branch_;
  DownloadProgress progress_;
  bool is_private_ = true;
};

}  // namespace burnish
