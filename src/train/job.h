#pragma once

#include "data/dataset.h"
#include "plan/hardware.h"
#include "train/command.h"
#include "train/training_options.h"

namespace burnish {

class Method;

/// What a job that is only planned takes for granted.
struct PlanAssumptions {
  /// Set on cuda.
  std::optional<GpuModel> gpu;
  /// Otherwise they are made up, and their number is unknown.
  bool has_rows = true;
};

/// One of a job's models, for the verbs of an Executor. The others than the policy are numbered by Job::add.
enum class ModelId : size_t { policy };

/// After every `steps`, a reference moves by this `share` of the way to the policy (Gorbatovski et al., 2024).
struct ReferenceSync {
  double share = 0.6;
  int64_t steps = 512;
};

/// A model that a method needs beside the policy.
struct OtherModel {
  /// A value model is trained and saved along with the policy. The others are frozen.
  enum class Role { reference, reward, value, teacher };

  Role role;
  ModelSpec spec;
  /// Whether a reference runs before the policy is loaded, so that only its log-probs stay, and where they are cached.
  bool is_precomputed = false;
  std::string cache_folder;
  /// For a reference whose Tuning follows the policy.
  ReferenceSync sync;
};

/// What a training command has read and checked. No weight has been read yet.
struct Job {
  const TrainingOptions& options;
  ModelSpec model_spec;
  const Formatter& formatter;
  /// A job that only evaluates has no training rows.
  const Splits& data;
  const Invocation& call;
  /// Whether it samples, so that its models may meet any token of the vocabulary.
  bool is_online = false;
  /// Set when it is only planned. It then needs no weights, and its formatter may have no tokenizer.
  std::optional<PlanAssumptions> assumed;
  /// The local files of its rows and of its template.
  std::vector<Path> files;
  /// From Method::prepare.
  Json method_identity;
  std::vector<OtherModel> other_models;
  /// What each evaluation also runs, on the evaluation rows of that data. See EvaluationTask.
  struct Task {
    const Method& method;
    const Splits& data;
  };
  std::optional<Task> task;

  [[nodiscard]] bool evaluates() const { return data.eval || task; }
  /// Of the rows that it evaluates on; empty without any.
  [[nodiscard]] std::string evaluation_fingerprint() const;

  ModelId add(OtherModel model) {
    other_models.push_back(std::move(model));
    return static_cast<ModelId>(other_models.size());
  }
  /// Null when it has none.
  [[nodiscard]] const OtherModel* reference() const;
  /// The method's, with a fingerprint of the reference.
  [[nodiscard]] Json identity() const;
  /// Whether the user's Python loop brings the rows.
  [[nodiscard]] bool is_open_loop() const { return call.driver_does(Driver::Role::leads); }
};

/// Throws InputError, on every rank, unless all have that identity, have read the same files, and resume at one place.
void require_same_job(const Job& job, Json identity, const Ranks& ranks, const Json& place = {});

/// All the examples of some rows, in order.
std::vector<Example> examples_of(const Dataset& data, const std::vector<int64_t>& rows);
std::vector<Example> examples_of(const Dataset& data);
/// Those of each set that an evaluation reports by itself, with the start of its metrics' names.
std::vector<std::pair<std::string, std::vector<Example>>> evaluation_sets(const Dataset& data);
int64_t tokens_in(Examples examples);
void for_each_example(const Splits& data, const std::function<void(const Example&)>& use);

/// Throws InputError, with file and line, unless the model can read every row.
void check_rows_fit(const Dataset& data, const DecoderConfig& config);
void check_rows_fit(const Splits& data, const DecoderConfig& config);

/// Warns of rows that the model can read, but that are longer than any that it was made for.
void warn_of_long_rows(const Dataset& data, const DecoderConfig& config, Console& console);

}  // namespace burnish
