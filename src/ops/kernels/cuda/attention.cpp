#include "ops/kernels/cuda/attention.h"

#include <ATen/cuda/CUDAContextLight.h>

namespace burnish::gpu {
namespace {

/// FlashAttention-2, for 16 bits from the A100 on.
namespace flash {

bool takes(const Flash& call) {
  return suits_flash_2(call.q_THK.scalar_type(), call.q_THK.size(2),
                       10 * at::cuda::getCurrentDeviceProperties()->major);
}

/// A causal window reaches no key after the query's own.
std::optional<int64_t> reach_ahead(const Flash& call) { return call.reach ? std::optional<int64_t>(0) : std::nullopt; }

std::pair<Tensor, Tensor> forward(const Flash& call) {
  const auto results = at::_flash_attention_forward(
      call.q_THK, call.k_LGK, call.v_LGK, call.query_starts, call.key_starts, call.most_queries, call.most_keys,
      /*dropout_p=*/0.0, call.causal,
      /*return_debug_mask=*/false, std::optional(call.scale), call.reach, reach_ahead(call));
  // Its log-sums are heads by tokens.
  return {std::get<0>(results).contiguous(), std::get<1>(results).t()};
}

std::array<Tensor, 3> backward(const Flash& call, const Tensor& grad_THK, const Tensor& out_THK,
                               const Tensor& log_sums) {
  // The state of its dropout, which is off.
  const at::TensorOptions words = grad_THK.options().dtype(at::kUInt64);
  const auto [dq, dk, dv] =
      at::_flash_attention_backward(grad_THK, call.q_THK, call.k_LGK, call.v_LGK, out_THK, log_sums.t().contiguous(),
                                    call.query_starts, call.key_starts, call.most_queries, call.most_keys,
                                    /*dropout_p=*/0.0, call.causal, at::empty({2}, words), at::empty({}, words),
                                    std::optional(call.scale), call.reach, reach_ahead(call));
  return {dq, dk, dv};
}

}  // namespace flash

/// xFormers' memory-efficient attention, for all else.
namespace efficient {

/// It takes a batch of one, with as many heads of keys as of queries.
Tensor for_each_head(const Flash& call, const Tensor& x_LGK) {
  const int64_t group = call.q_THK.size(1) / x_LGK.size(1);
  return x_LGK.unsqueeze(2).expand({-1, -1, group, -1}).flatten(1, 2).contiguous().unsqueeze(0);
}

/// 2 is its causal mask whose last query sees the last key.
int64_t mask_of(const Flash& call) { return call.causal ? 2 : 0; }

std::optional<int64_t> window_of(const Flash& call) {
  return call.reach ? std::optional(*call.reach + 1) : std::nullopt;
}

std::pair<Tensor, Tensor> forward(const Flash& call) {
  const auto results = at::_efficient_attention_forward(
      call.q_THK.unsqueeze(0), for_each_head(call, call.k_LGK), for_each_head(call, call.v_LGK), /*bias=*/{},
      call.query_starts, call.key_starts, call.most_queries, call.most_keys, /*dropout_p=*/0.0, mask_of(call),
      /*compute_log_sumexp=*/true, call.scale, /*seqlen_k=*/{}, window_of(call));
  return {std::get<0>(results).squeeze(0), std::get<1>(results)};
}

std::array<Tensor, 3> backward(const Flash& call, const Tensor& grad_THK, const Tensor& out_THK,
                               const Tensor& log_sums) {
  const Tensor unused_seed = at::zeros({}, at::kLong);
  const auto [dq, dk, dv, no_bias] = at::_efficient_attention_backward(
      grad_THK.unsqueeze(0), call.q_THK.unsqueeze(0), for_each_head(call, call.k_LGK), for_each_head(call, call.v_LGK),
      /*bias=*/{}, out_THK.unsqueeze(0), call.query_starts, call.key_starts, call.most_queries, call.most_keys,
      log_sums,
      /*dropout_p=*/0.0, unused_seed, unused_seed, mask_of(call), /*bias_requires_grad=*/false, call.scale,
      /*num_splits_key=*/1, window_of(call));
  const auto over_groups = [&](const Tensor& x_1LHK) {
    return x_1LHK.squeeze(0).unflatten(1, {call.k_LGK.size(1), -1}).sum(2);
  };
  return {dq.squeeze(0), over_groups(dk), over_groups(dv)};
}

}  // namespace efficient
}  // namespace

std::pair<Tensor, Tensor> fused_attention(const Flash& call) {
  return flash::takes(call) ? flash::forward(call) : efficient::forward(call);
}

std::array<Tensor, 3> fused_attention_backward(const Flash& call, const Tensor& grad_THK, const Tensor& out_THK,
                                               const Tensor& log_sums) {
  return (flash::takes(call) ? flash::backward : efficient::backward)(call, grad_THK, out_THK, log_sums);
}

}  // namespace burnish::gpu
