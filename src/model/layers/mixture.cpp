#include "model/layers/mixture.h"

#include <utility>

#include "model/loading/expert_names.h"
#include "ops/stacked_experts.h"

namespace burnish {

ExpertMixture::ExpertMixture(const DecoderConfig& config, ModelBuilder& builder, int64_t layer)
    : shape_(config.mixture), width_(config.width) {
  const ExpertNames names(config, layer);
  jitter_ = builder.dropout(names.router() + ".jitter", shape_.jitter);
  router_ = builder.router(names, {width_, shape_.experts});
  for (int64_t i = 0; i < shape_.experts; ++i) {
    const auto matrix = [&](ExpertPart part) { return builder.expert(names, i, part, fused_place(config, part)); };
    experts_.push_back({matrix(ExpertPart::gate), matrix(ExpertPart::up), matrix(ExpertPart::down)});
  }
}

ExpertMixture::Output ExpertMixture::operator()(const Pass& pass, const Tensor& x_TD) const {
  const Tensor noisy_TD = jitter(pass, jitter_, x_TD);
  Routing routing(project(pass, router_, noisy_TD), shape_.choices, shape_.renormalised);
  return {mix_experts(pass, experts_, noisy_TD, routing.chosen_TC, routing.shares_TC), std::move(routing)};
}

BlockCost::FeedForward ExpertMixture::cost() const {
  return {.saved = shape_.choices * (2 * width_ + 3 * shape_.expert_width) + 3 * shape_.experts,
          .work = width_ * (shape_.experts + shape_.choices * 3 * shape_.expert_width),
          .hidden = shape_.expert_width,
          .experts = shape_.experts,
          .choices = shape_.choices,
          .stackable = can_stack(experts_)};
}

}  // namespace burnish
