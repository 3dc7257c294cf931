#pragma once

#include "data/dataset.h"
#include "engine/model_spec.h"
#include "train/row_view.h"

namespace burnish {

/// A sample of rows that stands for data which a plan has not read. They are the costliest of their length: all their
/// tokens are targets, and a pair shares no prompt. Those of an online method are prompts.
Dataset imagine_rows(RowKind kind, bool are_prompts, int64_t length, const DecoderConfig& config);

}  // namespace burnish
