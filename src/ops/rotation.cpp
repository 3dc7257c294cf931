#include "ops/rotation.h"

#include <algorithm>

#include "ops/transfers.h"

namespace burnish {

Rotation RotationMemo::at(const Tensor& positions_T, const Tensor& frequencies_J, double amplitude) {
  if (positions_T.is_same(positions_T_) && frequencies_J.is_same(frequencies_J_) && amplitude == amplitude_)
    return rotation_;
  auto known = std::ranges::find_if(*uploaded_, [&](const auto& pair) { return pair.first.is_same(frequencies_J); });
  if (known == uploaded_->end())
    known = uploaded_->emplace(known, frequencies_J, upload(frequencies_J, positions_T.device()));
  // In fp32, as the models were trained: at far positions, exact angles would differ from theirs.
  const Tensor angles_TJ = at::outer(positions_T.to(at::kFloat), known->second);
  rotation_ = {angles_TJ.cos().mul_(amplitude), angles_TJ.sin().mul_(amplitude)};
  positions_T_ = positions_T;
  frequencies_J_ = frequencies_J;
  amplitude_ = amplitude;
  return rotation_;
}

}  // namespace burnish
