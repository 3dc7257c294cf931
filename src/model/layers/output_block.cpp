#include "model/layers/output_block.h"

#include "ops/experts/routing.h"
#include "ops/log_probs.h"
#include "ops/scores.h"

namespace burnish {
namespace {

class OutputBlock final : public Block {
 public:
  OutputBlock(const DecoderConfig& config, ModelBuilder& builder, const Tuning& tuning, int64_t routers)
      : kind_(tuning.head), routers_(routers), logit_scale_(config.logit_scale), soft_cap_(config.logit_soft_cap) {
    const ModuleNames& names = config.names;
    if (!names.final_norm.empty()) norm_ = builder.norm(names.final_norm, config.width, config.norm);
    if (kind_ == Head::tokens) {
      const std::string& source = config.tied ? names.embedding : names.head;
      head_ = builder.head(names.head, {config.width, config.vocabulary}, source);
      token_rows_ = builder.head_rows(names.head, config.width, source);
    } else if (tuning.score_is_value_head && !tuning.trains) {
      head_ = builder.value_head(config.width);
    } else {
      const bool is_new = config.saved_head != Head::score;
      head_ = builder.scalar_head(names.score, config.width,
                                  is_new ? std::optional(config.initializer_range) : std::nullopt);
    }
    if (tuning.value_head) value_head_ = builder.value_head(config.width);
  }

  [[nodiscard]] Activations forward(const Pass& pass, const Activations& input) const override {
    Tensor hidden_ND = input.hidden_TD.index_select(0, pass.layout.scored_N);
    if (norm_) hidden_ND = normalize(pass, *norm_, hidden_ND);
    // The head is linear, and its input is far smaller than its output.
    const Tensor scaled_ND = logit_scale_ == 1 ? hidden_ND : hidden_ND * logit_scale_;
    if (!pass.layout.targets_N.defined())
      return {.logits_NV = logits_of(pass, head_, token_rows_, scaled_ND, soft_cap_)};
    const auto scalar = [&](const Linear& head) { return project(pass, head, hidden_ND).squeeze(1).to(at::kFloat); };
    const Tensor table_NX =
        kind_ == Head::score ? score_table(Score::value, scalar(head_))
                             : score_table(score_targets(pass, head_, scaled_ND, std::nullopt, token_rows_, soft_cap_),
                                           pass.layout.targets_N, value_head_ ? scalar(*value_head_) : Tensor());
    if (routers_ == 0) return {.scores_NX = table_NX};
    return {.scores_NX = table_NX, .balance_S = balance_loss(pass.layout, input.routing, routers_, pass.context)};
  }

 private:
  Head kind_;
  int64_t routers_;
  double logit_scale_;
  double soft_cap_;
  std::optional<Norm> norm_;
  Linear head_;
  TokenRows token_rows_;
  std::optional<Linear> value_head_;
};

}  // namespace

std::unique_ptr<Block> make_output_block(const DecoderConfig& config, ModelBuilder& builder, const Tuning& tuning,
                                         int64_t routers) {
  return std::make_unique<OutputBlock>(config, builder, tuning, routers);
}

}  // namespace burnish
