#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/options.h"
#include "io/formats/json.h"
#include "model/adapters/lora_experts.h"
#include "model/loading/files.h"

namespace burnish {

/// What a new adapter looks like.
struct LoraOptions {
  int64_t rank = 16;
  double alpha = 32;
  double dropout = 0.05;
  std::vector<std::string> targets;
  std::vector<std::string> parameters;
  std::vector<std::string> modules_to_save;
  bool rank_stabilised = false;
  std::vector<double> tokens;
  bool decomposed = false;
  std::string start = "true";
  /// Whether the model's adapter stays frozen beneath it.
  bool goes_on_top = false;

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
  static constexpr const char* tokens_key = "trainable_token_indices";
  static constexpr const char* start_key = "init_lora_weights";

  /// For a new adapter.
  LoraConfig(const LoraOptions& options, const std::vector<std::string>& usual_targets, const LinearModules& modules,
             bool transposed);

  /// Of a saved adapter. Every feature of PEFT's that Burnish lacks is refused by name.
  static LoraConfig read(const Path& folder, const LinearModules& modules);

  void set_task(const char* task_type);

  /// Makes a new adapter one on top of `earlier`, whose whole modules and tokens it goes on training.
  void put_on(const LoraConfig& earlier);
  /// Of one adapter of that rank, with this one's scale, that does the work of this one and of what is beneath it.
  /// Without `modules`, it has the same targets.
  [[nodiscard]] LoraConfig joined(int64_t rank, const std::vector<std::string>& modules) const;

  /// DoRA.
  [[nodiscard]] bool is_decomposed() const { return is_set(json_, "use_dora"); }
  [[nodiscard]] bool starts_gaussian() const { return json_.value(start_key, Json()) == "gaussian"; }
  /// For PiSSA, the rounds of subspace iteration that find its start; `exact_svd` for none but a whole decomposition.
  [[nodiscard]] std::optional<int64_t> pissa_rounds() const;
  static constexpr int64_t exact_svd = -1;
  /// The option by which only ordinary linear layers can take the adapter; null when there is none.
  [[nodiscard]] const char* variant() const;
  /// The scale of a module that no pattern names.
  [[nodiscard]] double scale() const { return shape_of("").scale; }

  /// Whether it is a reward model's adapter, which holds that module whole.
  [[nodiscard]] bool holds_score(const std::string& module) const;
  /// Makes it one.
  void add_score(const std::string& module);

  void write(const Path& folder, const ModelFiles& base) const;
  /// Whether `write` leaves out a dropout rate, because PEFT loads no adapter on routers or experts that has one.
  [[nodiscard]] bool saved_without_dropout() const;

  /// None when the module gets no adapter.
  [[nodiscard]] std::optional<LoraShape> shape_for(const std::string& module) const;
  /// The same for "target_parameters", by transformers 5's name of a router's or experts' parameter.
  [[nodiscard]] std::optional<LoraShape> shape_for_parameter(const std::string& parameter) const;
  /// Whether the module is, or is inside, one of "modules_to_save".
  [[nodiscard]] bool trains_whole(const std::string& module) const;

  /// The tokens whose rows it trains in that embedding or head.
  [[nodiscard]] std::vector<int64_t> tokens_of(const std::string& module, bool is_embedding) const;
  void add_tokens(const std::string& module, const std::vector<int64_t>& tokens);
  /// PEFT refuses tokens for a head that the model does not have.
  void drop_tokens(const std::string& head);

  /// Throws InputError when one of the targets or modules to save matches none of the model's modules.
  /// With `has_parameters`, the remedy also points to the option for routers and experts.
  void check_names(const std::vector<std::string>& adaptable, const std::vector<std::string>& all,
                   bool has_parameters) const;
  /// The same for its target parameters.
  void check_parameters(const std::vector<std::string>& adaptable) const;

  [[nodiscard]] const Json& json() const { return json_; }

 private:
  explicit LoraConfig(Json json) : json_(std::move(json)) {}

  [[nodiscard]] LoraShape shape_of(const std::string& target) const;
  void refuse_variant_on_mixtures() const;

  Json json_;
  bool adapts_mixtures_ = false;
  bool is_on_top_ = false;
};

}  // namespace burnish
