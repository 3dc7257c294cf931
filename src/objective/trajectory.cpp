#include "objective/trajectory.h"

namespace burnish {

namespace {

/// Joins the scores of each trajectory's branches.
struct Branching {
  explicit Branching(Trajectories trajectories) {
    std::vector<int64_t> owners;
    std::vector<int64_t> targets;
    for (const Trajectory& trajectory : trajectories) {
      if (trajectory.is_masked) continue;
      owners.resize(owners.size() + trajectory.earlier_branches.size() + 1, std::ssize(targets));
      targets.push_back(trajectory.target_count());
    }
    owners_S = at::tensor(owners, at::kLong);
    counts = {at::tensor(targets, at::kLong)};
  }

  [[nodiscard]] Scores operator()(const Scores& scores) const {
    return owners_S.size(0) == counts.examples() ? scores : scores.as_parts_of(owners_S, counts);
  }

  Tensor owners_S;
  StepCounts counts;
};

int64_t first_target_of(const Example& example) {
  return std::ranges::find(example.is_target, 1) - example.is_target.begin();
}

}  // namespace

void Trajectory::add_turn(std::span<const TokenId> prompt, std::span<const TokenId> drawn,
                          std::span<const float> drawn_log_probs) {
  if (std::ranges::mismatch(example.tokens, prompt).in1 != example.tokens.end()) {
    if (example.target_count() > 0) earlier_branches.push_back(example);
    example.is_target.clear();
    example.branches_off = !earlier_branches.empty();
  }
  example.tokens.assign(prompt.begin(), prompt.end());
  example.is_target.resize(prompt.size(), 0);
  example.tokens.insert(example.tokens.end(), drawn.begin(), drawn.end());
  example.is_target.resize(example.tokens.size(), 1);
  sampled_log_probs.insert(sampled_log_probs.end(), drawn_log_probs.begin(), drawn_log_probs.end());
}

void Trajectory::append(Trajectory later) {
  (later.earlier_branches.empty() ? later.example : later.earlier_branches[0]).branches_off = true;
  earlier_branches.push_back(std::exchange(example, std::move(later.example)));
  std::ranges::move(later.earlier_branches, std::back_inserter(earlier_branches));
  std::ranges::copy(later.sampled_log_probs, std::back_inserter(sampled_log_probs));
  ended = later.ended;
}

std::vector<const Example*> Trajectory::branches() const {
  std::vector<const Example*> all;
  all.reserve(earlier_branches.size() + 1);
  for (const Example& branch : earlier_branches) all.push_back(&branch);
  all.push_back(&example);
  return all;
}

int64_t Trajectory::target_count() const {
  int64_t count = 0;
  for (const Example* branch : branches()) count += branch->target_count();
  return count;
}

std::vector<TokenId> Trajectory::completion() const {
  std::vector<TokenId> all;
  for (const Example* branch : branches())
    all.insert(all.end(), branch->tokens.begin() + first_target_of(*branch), branch->tokens.end());
  return all;
}

std::span<const TokenId> Trajectory::before_answer() const {
  const std::vector<uint8_t>& mask = example.is_target;
  const int64_t last_turn = mask.rend() - std::find(std::find(mask.rbegin(), mask.rend(), 1), mask.rend(), 0);
  return std::span(example.tokens).first(messages.empty() ? first_target_of(example) : last_turn);
}

std::span<const TokenId> Trajectory::answer() const {
  return std::span(example.tokens).subspan(before_answer().size());
}

std::vector<const Example*> examples_of(Trajectories trajectories) {
  std::vector<const Example*> examples;
  for (const Trajectory& trajectory : trajectories) {
    if (!trajectory.is_masked) std::ranges::copy(trajectory.branches(), std::back_inserter(examples));
  }
  return examples;
}

Scores by_trajectory(const Scores& scores, Trajectories trajectories) { return Branching(trajectories)(scores); }

Objective over_branches(const Objective& objective, Trajectories trajectories) {
  if (std::ranges::all_of(trajectories, [](const Trajectory& one) { return one.earlier_branches.empty(); }))
    return objective;
  const Branching join(trajectories);
  Objective wrapped = objective;
  wrapped.loss = [=](const Scores& scores, const StepCounts&) { return objective.loss(join(scores), join.counts); };
  wrapped.metrics = [=](const Scores& scores) { return objective.metrics(join(scores)); };
  return wrapped;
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
