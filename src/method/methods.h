#pragma once

#include <memory>

#include "train/evaluation_task.h"
#include "train/method.h"

// The training methods, each in the file of its name. cli/command_table.cpp makes commands of them.

namespace burnish {

std::unique_ptr<Method> make_sft();
std::unique_ptr<Method> make_reward();
std::unique_ptr<Method> make_dpo();
std::unique_ptr<Method> make_kto();
std::unique_ptr<Method> make_ppo();
std::unique_ptr<Method> make_grpo();
std::unique_ptr<Method> make_rloo();
std::unique_ptr<Method> make_distill();

std::unique_ptr<EvaluationTask> make_evaluation_task();

}  // namespace burnish
