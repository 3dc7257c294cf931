#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/adapters/lora.h"
#include "model/config.h"
#include "model/loading/expert_names.h"
#include "model/model.h"
#include "ops/embedding.h"
#include "ops/experts/experts.h"
#include "ops/pointwise.h"
#include "ops/recurrent.h"

namespace burnish {

/// Which weights a job trains, and what it adds to the model.
struct Tuning {
  /// False for a model that only runs.
  bool trains = false;
  /// Whether the weights that it trains only follow those of another model, and so have no gradient or optimizer state.
  bool follows = false;
  /// With it, the base is frozen.
  std::optional<LoraConfig> lora;
  /// The earlier adapter that stays frozen beneath that one.
  std::optional<LoraConfig> beneath;
  /// Without an adapter, it may name weights that are not trained.
  std::function<bool(const std::string&)> is_frozen;
  /// Whether the adapter is new, so that a name which matches nothing is the user's slip.
  bool check_names = false;
  bool dropout = true;
  Head head = Head::tokens;
  /// Whether a head that predicts tokens also estimates their values.
  bool value_head = false;
  /// For a model that learns from a teacher. See Lesson.
  std::optional<double> beta;
  /// Whether the adapter's file must have a score head.
  bool adapter_has_score = false;
  /// Whether the score head is saved as a value head. A model that trains leaves out its bias, as a classifier must.
  bool score_is_value_head = false;
  /// For an embedding or a head that the adapter has resized, the name of its table in the adapter's file.
  std::map<std::string, std::string> held_tables;
  /// Whether the adapter's trainable tokens are new, and so in no file.
  bool has_new_token_rows = false;
  /// Whether the routers' balance loss is taken.
  bool balanced = false;
  /// Its weight, when the user gave one.
  std::optional<double> balance_weight;
  /// NEFTune's alpha.
  double embedding_noise = 0;

  /// Whether the adapter is saved together with a frozen one.
  [[nodiscard]] bool joins_adapters() const { return beneath || (lora && lora->pissa_rounds()); }
};

struct LinearShape {
  int64_t inputs = 0;
  int64_t outputs = 0;
  bool bias = false;
  bool transposed = false;
};

/// Declares a model's weights module by module, and applies the tuning to them. So blocks hold no code for LoRA.
class ModelBuilder {
 public:
  explicit ModelBuilder(const Tuning& tuning) : tuning_(tuning) {}

  Linear linear(const std::string& module, LinearShape shape);
  /// A linear module that is never quantised, and whose matrix is that of `source`: itself, or an embedding module.
  Linear head(const std::string& module, LinearShape shape, const std::string& source);
  /// The trainable tokens of the head that was just declared.
  TokenRows head_rows(const std::string& module, int64_t width, const std::string& source);
  /// A head with one output, which is neither quantised nor adapted. With `new_deviation`, the checkpoint lacks it.
  Linear scalar_head(const std::string& module, int64_t width, std::optional<double> new_deviation);
  /// One that is no part of the model as transformers has it, and trains with or without an adapter.
  Linear value_head(int64_t width);
  /// A router is never quantised.
  Linear router(const ExpertNames& names, LinearShape shape);
  /// Those of one layer.
  Experts experts(const ExpertNames& names);
  Embedding embedding(const std::string& module, int64_t rows, int64_t width);
  /// The same for the tokens' embedding, of which an adapter may train some rows.
  Embedding token_embedding(const std::string& module, int64_t rows, int64_t width);
  Norm norm(const std::string& module, int64_t width, NormSettings settings);
  /// A tensor that a module holds itself, and that takes no adapter.
  Weight parameter(const std::string& module, const std::string& name, std::vector<int64_t> shape);
  /// One that transformers saves with a model, and never trains.
  Weight buffer(const std::string& name, std::vector<int64_t> shape);
  ShortConvolution convolution(const std::string& module, int64_t channels, int64_t taps, bool bias);
  [[nodiscard]] Dropout dropout(const std::string& place, double rate);
  /// For `with_neftune_noise`. It holds even where dropout is off.
  [[nodiscard]] Dropout embedding_noise(const std::string& place);

  /// Gives the next block a weight that an earlier one has declared.
  void reuse(const Weight& weight) { pending_.push_back(weight); }

  /// Appends a block, and gives it the weights that were declared since the block before.
  void add(std::unique_ptr<Block> block);
  Model finish() &&;

 private:
  /// The gates and ups, or the downs, of a family that has only stacks.
  Linear stack(const ExpertNames& names, ExpertPart part);
  /// The same of a family whose files have each matrix by itself. Adds their own adapters, if any, to `experts`.
  Linear stack_of_modules(const ExpertNames& names, const std::vector<ExpertPart>& parts, Experts& experts);
  std::optional<Adapter> adapt_experts(const ExpertNames& names, ExpertPart part);
  Linear linear_from(const std::string& module, LinearShape shape, const std::string& source, WeightUse use,
                     WeightRole role = WeightRole::other);
  Weight base_weight(const std::string& module, const char* part, std::vector<int64_t> shape,
                     const std::string& source_module, WeightUse use = WeightUse::other,
                     WeightRole role = WeightRole::other);
  Weight declare(Parameter::Start start, std::string source, WeightSpec spec);
  std::optional<Adapter> adapt(const std::string& module, LinearShape shape, bool is_embedding);
  Adapter new_adapter(const std::string& module, LinearShape shape, const LoraShape& lora, bool is_embedding);
  std::optional<Adapter> adapter_beneath(const std::string& module, LinearShape shape);
  /// Throws InputError if an embedding or a head has an adapter that only ordinary linear layers can take.
  void check_table(const std::string& module) const;
  TokenRows token_rows(const std::string& module, const std::vector<int64_t>& tokens, int64_t width,
                       const std::string& source);
  [[nodiscard]] std::optional<LoraShape> parameter_shape(const std::string& parameter) const;
  [[nodiscard]] bool trains_whole(const std::string& module) const;

  const Tuning& tuning_;
  Model model_;
  std::map<std::string, Weight> by_name_;
  std::vector<Weight> pending_;
  int64_t pending_work_ = 0;
  std::vector<std::string> modules_;
  std::vector<std::string> adaptable_;
  std::vector<std::string> adaptable_parameters_;
};

}  // namespace burnish
