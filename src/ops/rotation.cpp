#include "ops/rotation.h"

#include <algorithm>

#include "core/error.h"
#include "ops/kernels/trace.h"
#include "ops/transfers.h"

namespace burnish {

Rotation RotationMemo::at(const Tensor& positions_T, const Tensor& is_long_T, const Rope& rope, bool for_queries) {
  if (!positions_T.is_same(positions_T_)) known_.clear();
  positions_T_ = positions_T;
  const double growth = for_queries ? rope.query_growth : 0;
  for (const Known& known : known_) {
    if (known.frequencies_J.is_same(rope.frequencies_J) && known.growth == growth) return known.rotation;
  }

  const Trace::Shared shared;
  Tensor frequencies = on_device(rope.frequencies_J, positions_T.device());
  if (rope.long_frequencies_J.defined()) {
    require(is_long_T.defined(), "a layout for LongRoPE marks its long sequences");
    frequencies =
        at::where(is_long_T.ne(0).unsqueeze(1), on_device(rope.long_frequencies_J, positions_T.device()), frequencies);
  }
  // In fp32, as the models were trained: at far positions, exact angles would differ from theirs.
  const Tensor angles_TJ = positions_T.to(at::kFloat).unsqueeze(1) * frequencies;
  const Rotation rotation{angles_TJ.cos().mul_(rope.amplitude), angles_TJ.sin().mul_(rope.amplitude)};
  if (growth != 0) {
    const Tensor contexts_T = positions_T.div(rope.original_context, "floor").to(at::kFloat);
    const Tensor factors_T1 = (contexts_T.log1p() * growth + 1).unsqueeze(1);
    rotation.cos_TJ.mul_(factors_T1);
    rotation.sin_TJ.mul_(factors_T1);
  }
  known_.push_back({rope.frequencies_J, growth, rotation});
  return rotation;
}

Tensor RotationMemo::on_device(const Tensor& frequencies_J, at::Device device) {
  const auto known =
      std::ranges::find_if(*uploaded_, [&](const auto& pair) { return pair.first.is_same(frequencies_J); });
  return known != uploaded_->end() ? known->second
                                   : uploaded_->emplace_back(frequencies_J, upload(frequencies_J, device)).second;
}

}  // namespace burnish
