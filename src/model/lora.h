#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/options.h"
#include "io/json.h"
#include "model/files.h"

namespace burnish {

/// What a new adapter looks like.
struct LoraOptions {
  int64_t rank = 16;
  double alpha = 32;
  double dropout = 0.05;
  std::vector<std::string> targets;
  std::vector<std::string> modules_to_save;
  bool rank_stabilised = false;

  void declare(OptionTable& table);
};

/// The adapter of one module.
struct LoraShape {
  int64_t rank = 0;
  double scale = 1;
  double dropout = 0;
};

/// PEFT's adapter_config.json: which modules are adapted or trained whole, and how.
class LoraConfig {
 public:
  /// PEFT puts this before the names of an adapter's tensors.
  static constexpr const char* tensor_prefix = "base_model.model.";

  /// For a new adapter. `linear_modules` are the last parts of the names that "all-linear" stands for.
  LoraConfig(const LoraOptions& options, const std::vector<std::string>& usual_targets,
             const std::vector<std::string>& linear_modules, bool transposed);

  /// Of a saved adapter. Every feature of PEFT's that Burnish lacks is refused by name.
  static LoraConfig read(const Path& folder, const std::vector<std::string>& linear_modules);

  void write(const Path& folder, const ModelFiles& base) const;

  /// None when the module gets no adapter.
  [[nodiscard]] std::optional<LoraShape> shape_for(const std::string& module) const;
  /// Whether the module is, or is inside, one of "modules_to_save".
  [[nodiscard]] bool trains_whole(const std::string& module) const;

  /// Throws InputError when one of the targets or modules to save matches none of the model's modules.
  void check_names(const std::vector<std::string>& adaptable, const std::vector<std::string>& all) const;

  [[nodiscard]] const Json& json() const { return json_; }

 private:
  explicit LoraConfig(Json json) : json_(std::move(json)) {}

  Json json_;
};

}  // namespace burnish
