#pragma once

#include <optional>

#include "io/hub/upload.h"
#include "train/command.h"

namespace burnish {

/// Where on the hub a model goes.
struct HubOptions {
  std::string repository;
  std::optional<bool> is_private;
  std::string branch = "main";
  /// A secret, which the option table never holds.
  std::string token;

  void declare(OptionTable& table);
  /// It is by default named like the folder. Throws InputError for a name that the hub does not take.
  [[nodiscard]] std::string repository_for(const Path& folder) const;
  [[nodiscard]] HubRepository open(const Path& folder, const DownloadProgress& progress) const;
};

/// A commit of the model in a folder: its weights, configs, tokenizer, card, licence and metrics, any GGUF files, and
/// all that matches a pattern in `further`. The files of another model that the repository has are stale.
/// Throws InputError if that is nothing, or a pattern matches nothing.
UploadRequest model_upload(const Path& folder, const std::vector<std::string>& further = {});

/// For an adapter that is to be uploaded, and whose config has this name for its base.
void warn_of_local_base(const std::string& base, Console& console);

/// For a message: "the private repository https://...".
std::string describe_repository(const HubRepository& repository);

/// A training job's push_to_hub.
struct PushOptions {
  enum class Strategy { end, every_save, checkpoint, all_checkpoints };

  bool is_on = false;
  HubOptions hub;
  Strategy strategy = Strategy::every_save;

  void declare(OptionTable& table);
};

/// Uploads what a job saves, if it is to. Every rank calls it alike.
class Publisher {
 public:
  /// Makes the repository now, so that a bad name or token stops the job before it trains.
  Publisher(const PushOptions& options, Path output, const Invocation& call);

  /// A failure is only a warning.
  void push_checkpoint(const Path& checkpoint);
  /// Returns the repository's address, if there is one. A failure is an Error that says how to try again.
  std::optional<std::string> push_result();

 private:
  /// Has the leading rank do it, while the others wait for any time.
  Json on_leader(const std::function<Json()>& work) const;

  const PushOptions& options_;
  Path output_;
  const Invocation& call_;
  /// Only the leading rank has it.
  std::optional<HubRepository> repository_;
};

}  // namespace burnish
