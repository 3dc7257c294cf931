#pragma once

#include "ops/linear.h"

namespace burnish {

/// Whether the layer has a magnitude that its leased weight does not already hold.
bool is_decomposed(const Linear& linear);

/// `project` for such a layer. As in PEFT, the rows' norms are constants to the backward pass, and dropout acts on all
/// that the adapter changes, the rescaling of the base included.
Tensor project_decomposed(const Pass& pass, const Linear& linear, const Tensor& x_TI);

/// What takes rows of these norms to the magnitude. A row of zeros stays one.
Tensor gains_to(const Tensor& magnitude_O, const Tensor& norms_O);

}  // namespace burnish
