#include "data/steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "core/error.h"
#include "core/random.h"
#include "core/strings.h"

namespace burnish {

void StepOptions::declare(OptionTable& table) {
  constexpr double most = 1'000'000'000;
  Option& rows =
      table
          .option(
              "per_device_train_batch_size", batch_size,
              "Times gradient_accumulation_steps and the replicas, the rows of one optimizer step. It has no bearing "
              "on memory.")
          .at_least(1)
          .at_most(most);
  if (takes_batch_size) rows.alias("batch_size");
  table.option("gradient_accumulation_steps", accumulation, "See per_device_train_batch_size.")
      .at_least(1)
      .at_most(most);
  table.option("num_train_epochs", epochs, "Passes over the rows.").above(0).at_most(most);
  table.option("max_steps", max_steps, "When positive, the number of optimizer steps, in place of num_train_epochs.");
  table.choice("train_sampling_strategy", shuffled, {{"random", true}, {"sequential", false}},
               "Take the rows in a new random order in each epoch, or in the order of the file.");
  table.option("dataloader_drop_last", drop_last, "Leave out an epoch's last step when it is short.");
}

StepPlan::StepPlan(const StepOptions& options, int64_t rows, uint64_t seed)
    : options_(options),
      rows_(rows),
      seed_(seed),
      steps_per_epoch_((rows + (options.drop_last ? 0 : rows_per_step() - 1)) / rows_per_step() * options.repeats),
      total_steps_(options.max_steps > 0
                       ? options.max_steps
                       : static_cast<int64_t>(std::ceil(options.epochs * static_cast<double>(steps_per_epoch_)))) {
  if (steps_per_epoch_ == 0) {
    throw InputError(fmt::format("dataloader_drop_last leaves no step: there are {}, and a step takes {}.",
                                 counted(rows, "row"), rows_per_step()),
                     "Lower per_device_train_batch_size, or turn that option off.");
  }
}

std::vector<int64_t> StepPlan::rows_of(int64_t step) {
  if (const int64_t epoch = (step - 1) / steps_per_epoch_; epoch != ordered_epoch_) {
    if (options_.shuffled) {
      order_ = RandomKey(seed_).with("row order").with(epoch).permutation(rows_);
    } else {
      order_.resize(rows_);
      std::iota(order_.begin(), order_.end(), 0);
    }
    ordered_epoch_ = epoch;
  }
  const int64_t first = (step - 1) % steps_per_epoch_ / options_.repeats * rows_per_step();
  return {order_.begin() + first, order_.begin() + std::min(rows_, first + rows_per_step())};
}

double StepPlan::epochs_after(int64_t step) const {
  return static_cast<double>(step) / static_cast<double>(steps_per_epoch_);
}

}  // namespace burnish
