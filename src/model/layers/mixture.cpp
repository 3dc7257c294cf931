// A sparse mixture of experts (Shazeer et al., 2017).

#include "model/layers/parts.h"
#include "model/loading/expert_names.h"
#include "ops/experts.h"
#include "ops/routing.h"

namespace burnish {
namespace {

class ExpertMixture final : public FeedForward {
 public:
  ExpertMixture(const MixtureConfig& config, const LayerPlace& place, ModelBuilder& builder) : config_(config) {
    const ExpertNames names(place.model, place.index);
    output_module = place.module(config.module);
    jitter_ = builder.dropout(names.router() + ".jitter", config.router.jitter);
    router_ = builder.router(names, {place.model.width, config.experts});
    if (config.router.is_sigmoid)
      choice_bias_ = builder.buffer(names.router() + ".e_score_correction_bias", {config.experts});
    for (int64_t i = 0; i < config.experts; ++i) {
      const auto matrix = [&](ExpertPart part) { return builder.expert(names, i, part, names.fused_place(part)); };
      experts_.push_back({matrix(ExpertPart::gate), matrix(ExpertPart::up), matrix(ExpertPart::down)});
    }
    if (config.shared) shared_ = make_feed_forward(*config.shared, place, builder);
    if (!config.shared_gate.empty())
      shared_gate_ = builder.linear(place.module(config.shared_gate), {place.model.width, 1});
  }

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD, Tensor* statistics) const override {
    const Tensor noisy_TD = jitter(pass, jitter_, x_TD);
    const Tensor logits_TE = project(pass, router_, config_.router.is_sigmoid ? noisy_TD.to(at::kFloat) : noisy_TD);
    const Routing routing(logits_TE, config_.router, choice_bias_.value());
    Tensor y_TD = mix_experts(pass, experts_, noisy_TD, routing.chosen_TC, routing.shares_TC.to(x_TD.dtype()));
    if (statistics != nullptr) *statistics = *statistics + routing.statistics();
    if (!shared_) return y_TD;
    const Tensor shared_TD = shared_->forward(pass, x_TD, nullptr);
    return y_TD + (shared_gate_ ? shared_TD * project(pass, *shared_gate_, x_TD).sigmoid() : shared_TD);
  }

 private:
  MixtureConfig config_;
  Dropout jitter_;
  Linear router_;
  Weight choice_bias_;
  std::vector<Expert> experts_;
  std::unique_ptr<FeedForward> shared_;
  std::optional<Linear> shared_gate_;
};

}  // namespace

std::unique_ptr<FeedForward> make_feed_forward(const MixtureConfig& config, const LayerPlace& place,
                                               ModelBuilder& builder) {
  return std::make_unique<ExpertMixture>(config, place, builder);
}

}  // namespace burnish
