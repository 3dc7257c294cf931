#pragma once

#include <functional>
#include <optional>
#include <string>

#include "data/splits.h"
#include "engine/weights/merged_weights.h"
#include "train/command.h"

// The check of what `merge` and `export` have written: it is read back, run, and compared with the trained model.

namespace burnish {

/// The rows that the check runs on.
struct CheckOptions {
  PlainSource data;
  int64_t rows = 8;

  void declare(OptionTable& table);
  /// Reads the sample. Empty, with a word on why unless the user asked for that, when there is to be no check.
  [[nodiscard]] std::vector<Example> sample(const ModelSpec& model_spec, const FormatOptions& format,
                                            const Invocation& call) const;
};

/// In log-probs of the sample's targets. Distances are means of absolute differences, in nats.
struct Fidelity {
  /// What an adapter changes.
  struct Tune {
    /// The trained model's distance from its base.
    double effect = 0;
    /// The least-squares slope of the written model's change from the base on the trained model's. 1 is all of it.
    double kept = 0;
    double standard_error = 0;

    /// Beyond doubt.
    [[nodiscard]] bool keeps_less_than(double share) const { return kept + 2 * standard_error < share; }
  };

  int64_t targets = 0;
  /// The written model's distance from the trained one.
  double error = 0;
  double trained_loss = 0;
  double written_loss = 0;
  std::optional<Tune> tune;

  /// `base_N` is undefined for a model without an adapter.
  static Fidelity of(const Tensor& trained_N, const Tensor& written_N, const Tensor& base_N);

  [[nodiscard]] Json json() const;
  /// Says the figures, and warns with `remedy` when the rounding has cost much of the tune.
  void show(Console& console, std::string_view remedy) const;
};

/// Gives a tensor of the written model in fp32, by transformers' name.
using WrittenTensors = std::function<Tensor(const std::string& name)>;

/// Runs the trained model, its base and the written model on the CPU in fp32, with one block's weights in memory at a
/// time. `quantization` is that of `trained`. Throws Error when the written model's log-probs are not finite.
Fidelity measure_fidelity(const MergedWeights& trained, const Quantization& quantization, const WrittenTensors& written,
                          const std::vector<Example>& sample);

}  // namespace burnish
