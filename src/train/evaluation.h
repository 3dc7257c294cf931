#pragma once

#include "train/loaded_models.h"
#include "train/method.h"

namespace burnish {

/// The method's metrics over all these rows, with "eval_" before their names. Neither it nor a weight changes.
Metrics evaluate_rows(const Method& method, LoadedModels& models, const Dataset& rows, int64_t steps_done = 0,
                      int64_t total_steps = 0);

/// `burnish eval`: loads the job's models and scores its evaluation rows once. It writes no file.
Metrics evaluate_job(const Method& method, Job& job);

/// A mean over nothing has no place in JSON, nor in a mean over steps. A loss stays, since its absence would hide it.
Metrics without_nans(const Metrics& metrics, const std::string& prefix = "");

}  // namespace burnish
