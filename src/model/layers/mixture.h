#pragma once

#include <vector>

#include "model/config.h"
#include "model/loading/builder.h"
#include "ops/experts.h"
#include "ops/routing.h"

namespace burnish {

/// A sparse mixture of experts (Shazeer et al., 2017), which takes the place of a layer's feed-forward network.
class ExpertMixture {
 public:
  struct Output {
    Tensor y_TD;
    Routing routing;
  };

  ExpertMixture(const DecoderConfig& config, ModelBuilder& builder, int64_t layer);

  Output operator()(const Pass& pass, const Tensor& x_TD) const;

  [[nodiscard]] BlockCost::FeedForward cost() const;

 private:
  MixtureConfig shape_;
  int64_t width_;
  Dropout jitter_;
  Linear router_;
  std::vector<Expert> experts_;
};

}  // namespace burnish
