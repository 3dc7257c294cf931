#pragma once

#include "method/online/online_method.h"
#include "objective/ppo.h"
#include "objective/reward_control.h"

namespace burnish {

struct PpoSettings {
  PpoOptions loss;
  KlControl kl;
  ScoreScale scores;
  std::optional<double> missing_eos_penalty;
  std::string value_model;
  int64_t epochs = 4;
  int64_t mini_batches = 1;
  std::optional<int64_t> total_episodes;
  bool stops_early = false;
  double target_kl = 1;
};

std::unique_ptr<Method> make_method(const PpoSettings& settings, const OnlineOptions& online, Job& job);

}  // namespace burnish
