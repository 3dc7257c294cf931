#pragma once

#include "data/splits.h"
#include "train/checkpoints/resume.h"
#include "train/method.h"
#include "train/row_view.h"
#include "train/training_run.h"

namespace burnish {

/// A training method, as the commands METHOD, "eval METHOD", "inspect METHOD" and "plan METHOD".
class TrainingCommand : public Command {
 public:
  enum class Mode { train, evaluate, inspect, plan };

  explicit TrainingCommand(Mode mode) : mode_(mode) {}

  void declare(OptionTable& table) final;
  void run(const Invocation& call) final;

 protected:
  struct Traits {
    Head head = Head::tokens;
    RowKind rows = RowKind::plain;
    /// The defaults that TRL has for it.
    double learning_rate = 2e-5;
    bool disable_dropout = false;
    bool takes_encoder = false;
    bool is_online = false;
    /// Whether "batch_size" means something else than per_device_train_batch_size.
    bool has_own_batch_size = false;
  };

  /// Where its rows come from, and the most tokens that one has.
  struct RowSource {
    const SplitOptions& splits;
    std::optional<int64_t> length;
  };

  [[nodiscard]] virtual Traits traits() const = 0;
  [[nodiscard]] virtual RowSource row_source() const = 0;
  virtual void declare_method(OptionTable& table) = 0;
  /// Checks those options, and settles the shared ones that depend on them, before anything slow.
  virtual void check(const Invocation& /*call*/, TrainingOptions& /*options*/) {}
  [[nodiscard]] virtual Splits load_data(const Formatter& formatter, const DataRequest& request) const = 0;
  /// The job outlives the result.
  [[nodiscard]] virtual std::unique_ptr<Method> method_for(Job& job) const = 0;
  virtual void drive(TrainingRun& run, const Job& /*job*/) const { run.to_end(); }

 private:
  /// Settles the device, which need not be here.
  [[nodiscard]] PlanAssumptions imagine_device();
  [[nodiscard]] Splits imagine_data(const DecoderConfig& config, PlanAssumptions& assumed, Console& console) const;
  /// Throws InputError for a model that the method cannot train.
  void check_model(const ModelFiles& files) const;
  void scale_rope(ModelFiles& files, const Invocation& call) const;
  void quantize_as_trained(const ModelFiles& files, const Invocation& call);
  /// Settles the format's fields that are no options.
  [[nodiscard]] Formatter formatter_for(const ModelFiles& files, const Origin& origin);
  /// The model with room for the tokens that the job adds, and with the rows of tokens that its adapter must train.
  [[nodiscard]] ModelSpec fit_vocabulary(ModelSpec model_spec, const Formatter& formatter, const Splits& data,
                                         const Origin& origin, Console& console);
  /// The rows as training takes them. Says what was truncated or dropped.
  [[nodiscard]] Splits read_rows(const Formatter& formatter, Console& console) const;

  Mode mode_;
  TrainingOptions options_;
  std::string planned_gpu_;
};

}  // namespace burnish
