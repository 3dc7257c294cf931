#include "objective/trajectory.h"

namespace burnish {

std::vector<const Example*> examples_of(Trajectories trajectories) {
  std::vector<const Example*> examples;
  for (const Trajectory& trajectory : trajectories) {
    if (!trajectory.is_masked) examples.push_back(&trajectory.example);
  }
  return examples;
}

int64_t target_count(Trajectories trajectories) {
  int64_t count = 0;
  for (const Example* example : examples_of(trajectories)) count += example->target_count();
  return count;
}

Tensor column_N(Trajectories trajectories, PerToken field) {
  std::vector<double> all;
  for (const Trajectory& trajectory : trajectories) {
    if (!trajectory.is_masked) all.insert(all.end(), (trajectory.*field).begin(), (trajectory.*field).end());
  }
  return at::tensor(all, at::kDouble);
}

void set_column(std::span<Trajectory> trajectories, PerToken field, const Tensor& x_N, const Tensor& lengths_S) {
  const Tensor numbers_N = x_N.to(at::kDouble).contiguous();
  const Tensor counts_S = lengths_S.to(at::kLong).contiguous();
  const auto* next = numbers_N.const_data_ptr<double>();
  const auto* count = counts_S.const_data_ptr<int64_t>();
  for (Trajectory& trajectory : trajectories) {
    if (trajectory.is_masked) continue;
    (trajectory.*field).assign(next, next + *count);
    next += *count++;
  }
}

}  // namespace burnish
