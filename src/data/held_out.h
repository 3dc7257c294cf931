#pragma once

#include <vector>

#include "core/random.h"
#include "data/dataset.h"

// Keeps the evaluation rows apart from the training rows.

namespace burnish {

/// Moves a share or a count of all sets' rows, chosen by `key`, into sets of their own. Where a file is read more than
/// once, no copy of a row that is held out stays behind.
std::vector<Dataset> hold_out(std::vector<Dataset>& sets, double val_size, RandomKey key);

/// Adds a note on the evaluation rows that have the very tokens of a training row.
void note_shared_rows(const Dataset& train, Dataset& eval);

}  // namespace burnish
