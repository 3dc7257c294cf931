// A sparse mixture of experts (Shazeer et al., 2017).

#include <cmath>

#include "model/layers/parts.h"
#include "model/loading/expert_names.h"
#include "ops/experts/experts.h"
#include "ops/experts/routing.h"

namespace burnish {
namespace {

class Router {
 public:
  Router(const MixtureConfig& config, const LayerPlace& place, ModelBuilder& builder)
      : config_(config.router), epsilon_(place.model.norm.epsilon) {
    const ExpertNames names(place.model, place.index);
    const LinearShape shape{place.model.width, config.experts, config.router_bias};
    if (config.router_has_scales) {
      linear_ = builder.linear(names.router() + ".proj", shape);
      input_scale_ = builder.parameter(names.router(), "scale", {shape.inputs});
      share_scale_ = builder.parameter(names.router(), "per_expert_scale", {config.experts});
    } else {
      linear_ = builder.router(names, shape);
    }
    if (config_.is_sigmoid)
      choice_bias_ = builder.buffer(names.router() + ".e_score_correction_bias", {config.experts});
  }

  [[nodiscard]] Routing operator()(const Pass& pass, const Tensor& x_TD) const {
    Tensor input_TD = config_.is_sigmoid ? x_TD.to(at::kFloat) : x_TD;
    if (input_scale_) {
      const Tensor scale_D = value_of(input_scale_) / std::sqrt(x_TD.size(1));
      input_TD = to_unit_scale(pass, epsilon_, x_TD) * scale_D.to(x_TD.dtype());
    }
    const Tensor logits_TE = project(pass, linear_, input_TD);
    Routing routing(config_.is_sigmoid ? for_curve(pass, logits_TE) : logits_TE, config_, choice_bias_.value());
    if (share_scale_) {
      // Unlike that of indexing, the gradient of this adds up in the same order on every run.
      const Tensor scales_TE = value_of(share_scale_).expand({x_TD.size(0), -1});
      routing.shares_TC = routing.shares_TC * scales_TE.gather(1, routing.chosen_TC);
    }
    return routing;
  }

 private:
  RouterConfig config_;
  double epsilon_;
  Linear linear_;
  Weight choice_bias_;
  Weight input_scale_;
  Weight share_scale_;
};

/// The norms, if any, around one part of a mixture.
struct Surrounding {
  Surrounding(const BranchNorms& names, const LayerPlace& place, ModelBuilder& builder)
      : before(place.norm(names.before, builder)), after(place.norm(names.after, builder)) {}

  [[nodiscard]] Tensor enter(const Pass& pass, const Tensor& x) const {
    return before ? normalize(pass, *before, x) : x;
  }
  [[nodiscard]] Tensor leave(const Pass& pass, const Tensor& y) const { return after ? normalize(pass, *after, y) : y; }

  std::optional<Norm> before;
  std::optional<Norm> after;
};

class ExpertMixture final : public FeedForward {
 public:
  ExpertMixture(const MixtureConfig& config, const LayerPlace& place, ModelBuilder& builder)
      : gating_(config.gating),
        router_(config, place, builder),
        around_experts_(config.norms, place, builder),
        around_shared_(config.shared_norms, place, builder) {
    const ExpertNames names(place.model, place.index);
    output_module = place.module(config.module);
    jitter_ = builder.dropout(names.router() + ".jitter", config.router.jitter);
    experts_ = builder.experts(names);
    if (config.shared) shared_ = make_feed_forward(*config.shared, place, builder);
    if (!config.shared_gate.empty())
      shared_gate_ = builder.linear(place.module(config.shared_gate), {place.model.width, 1});
  }

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD, Tensor* statistics) const override {
    const Tensor noisy_TD = jitter(pass, jitter_, x_TD);
    const Routing routing = router_(pass, noisy_TD);
    Tensor y_TD = mix_experts(pass, experts_, around_experts_.enter(pass, noisy_TD), routing.chosen_TC,
                              routing.shares_TC.to(x_TD.dtype()), gating_);
    y_TD = around_experts_.leave(pass, y_TD);
    if (statistics != nullptr) *statistics = *statistics + routing.statistics();
    if (!shared_) return y_TD;
    const Tensor shared_TD =
        around_shared_.leave(pass, shared_->forward(pass, around_shared_.enter(pass, x_TD), nullptr));
    return y_TD + (shared_gate_ ? shared_TD * sigmoid(pass, project(pass, *shared_gate_, x_TD)) : shared_TD);
  }

 private:
  ExpertGating gating_;
  Dropout jitter_;
  Router router_;
  Surrounding around_experts_;
  Surrounding around_shared_;
  Experts experts_;
  std::unique_ptr<FeedForward> shared_;
  std::optional<Linear> shared_gate_;
};

}  // namespace

std::unique_ptr<FeedForward> make_feed_forward(const MixtureConfig& config, const LayerPlace& place,
                                               ModelBuilder& builder) {
  return std::make_unique<ExpertMixture>(config, place, builder);
}

}  // namespace burnish
