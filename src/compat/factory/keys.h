#pragma once

#include <string>

#include "compat/key_table.h"

namespace burnish::compat {

/// The keys of a LLaMA-Factory job that are no options of Burnish, or that mean something else there.
KeyTable factory_job_keys();

/// The method that runs such a job. `keys` has the job's settings of that table.
std::string factory_method(const OptionTable& keys);

/// The part of that table that has no effect, or is refused.
KeyTable factory_other_keys();

/// The same for LLaMA-Factory's files for chatting and exporting, beside a command's own options.
KeyTable factory_inference_keys();
KeyTable factory_export_keys();

}  // namespace burnish::compat
