#pragma once

#include <string>

#include "compat/translator.h"

namespace burnish::compat {

/// The keys of an Axolotl job that are no options of Burnish, or that mean something else there.
KeyTable axolotl_job_keys();

/// The method that runs such a job. `keys` has the job's settings of that table.
std::string axolotl_method(const OptionTable& keys);

// The parts of that table, and what they share.
namespace axolotl {

KeyTable data_keys();
KeyTable run_keys();
KeyTable loss_keys();
/// Those that have no effect, or are refused.
KeyTable other_keys();

std::string method_of(const Translator& to);
bool has_evaluation_rows(const Translator& to);

/// For a key that holds the keys of `inner`.
Conversion nested(KeyTable inner);

}  // namespace axolotl
}  // namespace burnish::compat
