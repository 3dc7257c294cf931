#pragma once

#include <string>

#include "train/job.h"

namespace burnish {

/// The file of an output folder that names the reference that it was trained against.
constexpr const char* reference_record_name = "burnish_reference.json";

struct ReferenceOptions {
  ModelOptions model;
  bool precompute = false;
  std::string cache_folder;
  bool follows_policy = false;
  ReferenceSync sync;

  /// An online method cannot know beforehand what it will ask.
  void declare(OptionTable& table, bool can_precompute = true);
};

/// Adds the model that the options name to the job. Otherwise, training takes the policy as it starts, and evaluation
/// the one that the policy's folder records. Throws InputError when there is none, or when it cannot read the job's
/// rows.
ModelId add_reference(const ReferenceOptions& options, Job& job);

/// Another model that is to read the policy's tokens, and so gains those that the job adds.
ModelFiles find_companion(const ModelOptions& options, const Job& job);

/// Throws InputError, naming it by its `role`, unless another model can read what the job's policy does.
void check_reads_alike(const ModelSpec& other, std::string_view role, const Job& job);

/// The content of that record.
std::string reference_record(const ModelSpec& reference, const Quantization& quantization);

}  // namespace burnish
