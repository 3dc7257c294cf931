#include "ops/embedding.h"

#include "ops/autograd.h"

namespace burnish {
namespace {

/// Looks up the slices of `table` along `axis`.
Tensor look_up(const Weight& table, int64_t axis, const Tensor& ids_T, std::optional<int64_t> fixed_row, DType dtype) {
  const Tensor x_TD = table.value().transpose(0, axis).index_select(0, ids_T).to(dtype).contiguous();
  return record(x_TD, {}, table.trained(), [=](const Tensor& grad_TD) {
    const Tensor moving_TD = fixed_row ? grad_TD.masked_fill(ids_T.eq(*fixed_row).unsqueeze(1), 0) : grad_TD;
    table.gradient().transpose(0, axis).index_add_(0, ids_T, moving_TD.to(at::kFloat));
    return std::vector<Tensor>();
  });
}

}  // namespace

Tensor embed(const Pass& pass, const Embedding& embedding, const Tensor& ids_T) {
  const auto& [table, adapter, fixed_row, token_rows] = embedding;
  Tensor x_TD = look_up(table, 0, ids_T, fixed_row, pass.dtype);
  for (const auto& [token, row, count] : token_rows.runs) {
    const Tensor offsets_T = ids_T - token;
    const Tensor within_T = offsets_T.clamp(0, count - 1);
    const bool has_fixed_row = fixed_row >= token && fixed_row < token + count;
    const Tensor own_TD = look_up(token_rows.weight, 0, within_T + row,
                                  has_fixed_row ? std::optional(*fixed_row - token + row) : std::nullopt, pass.dtype);
    x_TD = at::where(within_T.eq(offsets_T).unsqueeze(1), own_TD, x_TD);
  }
  if (!adapter) return x_TD;
  const Tensor low_TR = look_up(adapter->down, 1, ids_T, fixed_row, pass.dtype);
  return x_TD + project(pass, {.weight = adapter->up}, low_TR * adapter->scale);
}

}  // namespace burnish
