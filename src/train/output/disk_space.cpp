#include "train/output/disk_space.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/memory.h"
#include "core/strings.h"
#include "engine/weights/joined_adapter.h"

namespace burnish {
namespace {

int64_t bytes_of(const std::vector<int64_t>& shape, DType dtype) {
  return c10::multiply_integers(shape) * static_cast<int64_t>(c10::elementSize(dtype));
}

int64_t count_saves(const Job& job, const StepPlan& steps, int64_t done) {
  const TrainingOptions& options = job.options;
  // A loop of the user's own may end at any time, and a plan without data does not know its steps.
  const bool has_rows = !job.is_open_loop() && (!job.assumed || job.assumed->has_rows);
  if (!has_rows && options.steps.max_steps <= 0) return options.saving.unit == Interval::Unit::never ? 0 : 1;
  return std::max<int64_t>(std::llround(options.saving.count_after(done, steps)), options.keeps_best() ? 1 : 0);
}

std::optional<int64_t> free_bytes(Path folder) {
  std::error_code failure;
  for (folder = absolute(folder, failure); !exists(folder, failure) && folder.has_relative_path();)
    folder = folder.parent_path();
  const std::filesystem::space_info space = std::filesystem::space(folder, failure);
  // Mounted buckets report no size at all.
  return failure || space.capacity == 0 ? std::nullopt : std::optional(static_cast<int64_t>(space.available));
}

}  // namespace

DiskSpace::DiskSpace(const Job& job, const StepPlan& steps, int64_t done)
    : folder(job.options.output.folder), saves(count_saves(job, steps, done)), free(free_bytes(folder)) {
  const TrainingOptions& options = job.options;
  std::vector<const ModelSpec*> models = {&job.model_spec};
  for (const OtherModel& other : job.other_models) models.push_back(&other.spec);
  int64_t state = 0;
  for (const ModelSpec* model : models) {
    const DType saved = model->saved_dtype(options.runtime.named_dtype);
    const bool is_saved = model->tuning.trains && !model->tuning.follows;
    for (const WeightSource& tower : model->saved_towers()) result += is_saved ? tower.tensor.info.bytes() : 0;
    for (const Parameter& parameter : model->model.parameters) {
      const WeightSpec& spec = parameter.weight.spec();
      const bool is_joined = model->tuning.joins_adapters() && JoinedAdapter::covers(spec);
      if (is_saved && (is_joined || model->saves(spec))) result += bytes_of(spec.shape, saved);
      if (!spec.trained) continue;
      state += is_saved && saved == at::kFloat && !is_joined ? 0 : bytes_of(spec.shape, at::kFloat);
      if (!is_saved) continue;
      for (const StatePart& part : options.optimizer.state_of(spec)) state += bytes_of(part.shape, part.dtype);
    }
  }
  const Path& tokenizer = job.model_spec.files.tokenizer;
  for (const Path& name : tokenizer_files(tokenizer)) result += static_cast<int64_t>(file_size(tokenizer / name));
  checkpoint = result + (options.save_only_model ? 0 : state);
  kept = options.save_total_limit > 0 ? std::min(saves, options.save_total_limit) : saves;
}

// An old checkpoint is removed only once the next is whole.
int64_t DiskSpace::peak() const { return kept * checkpoint + (saves > kept ? checkpoint : result); }

bool DiskSpace::suffices(int64_t freed_later) const {
  return !free || ((saves > 0 ? checkpoint : result) <= *free && peak() - freed_later <= *free);
}

std::string DiskSpace::text() const {
  const std::string checkpoints =
      kept == 0 ? "" : fmt::format(" and {} of {}", counted(kept, "checkpoint"), byte_size(checkpoint));
  return fmt::format("The result of {}{} will take up to {} in {}{}.", byte_size(result), checkpoints,
                     byte_size(peak()), folder, free ? fmt::format(", whose disk has {} free", byte_size(*free)) : "");
}

std::string DiskSpace::remedy() const {
  return fmt::format(
      "Free some space, or choose another --output_dir{}.",
      saves == 0 ? "" : ". Or save less, with --save_total_limit, --save_only_model or --save_strategy no");
}

Json DiskSpace::json() const {
  return {{"bytes", peak()},
          {"result_bytes", result},
          {"checkpoint_bytes", checkpoint},
          {"free_bytes", free ? Json(*free) : Json()}};
}

}  // namespace burnish
