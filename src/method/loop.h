#pragma once

#include "method/method.h"

namespace burnish {

/// The loop that all methods share: it steps, logs, evaluates, saves, resumes and stops. All input is checked before
/// any weight is read, and before anything in the output folder changes. Every rank runs it.
/// It takes the job's blueprint, and returns a summary of the run.
Json train(const Method& method, Job& job);

/// Scores the evaluation rows once, and writes no file.
Metrics evaluate(const Method& method, Job& job);

}  // namespace burnish
