#include "engine/cost/block_tracer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <typeindex>

#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include "engine/cost/traced_communicator.h"
#include "ops/autograd.h"
#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/kernels.h"

namespace burnish {
namespace {

Tensor without_values(at::IntArrayRef shape, DType dtype) {
  return at::empty(shape, at::TensorOptions(at::kMeta).dtype(dtype));
}

/// The weight in the form that the store leases it in, which its size tells.
Matrix stand_in(const WeightSpec& spec, const WeightBytes& bytes, DType dtype) {
  const int64_t count = c10::multiply_integers(spec.shape);
  if (bytes.value >= 4 * count) return without_values(spec.shape, at::kFloat);
  if (bytes.value >= 2 * count) return without_values(spec.shape, dtype == at::kHalf ? dtype : at::kBFloat16);
  const bool has_four_bits = bytes.value < count;
  const auto [outputs, inputs] = outputs_and_inputs(spec);
  Quantized packed{.codes = without_values({has_four_bits ? (count + 1) / 2 : count}, at::kByte),
                   .levels = has_four_bits ? without_values({16}, at::kFloat) : Tensor(),
                   .rows = outputs,
                   .columns = inputs};
  // Each expert's part of a stack starts at a block.
  if (spec.shape.size() == 3) packed.block = std::gcd(packed.block, inputs);
  packed.scales = without_values({count / packed.block + 1}, at::kFloat);
  return {packed, spec.use == WeightUse::transposed_linear};
}

bool has_gradients(PassKind kind) {
  return kind == PassKind::train || kind == PassKind::train_linear || kind == PassKind::recompute;
}

/// What a lease gives of a weight, on the one of so many ranks that has the most experts.
std::pair<WeightSpec, WeightBytes> leased_part(const WeightSpec& spec, const WeightBytes& bytes, int expert_ranks) {
  if (spec.experts == 0 || expert_ranks == 1) return {spec, bytes};
  const int64_t count = ExpertRange::most(expert_ranks, spec.experts);
  return {{.shape = spec.shape_for(count), .trained = spec.trained, .use = spec.use}, bytes.of_experts(spec, count)};
}

/// Blocks that agree in this cost the same.
auto signature_of(const Block& block, const BlockTracer::Sizes& sizes) {
  std::vector<int64_t> numbers;
  for (const Weight& weight : block.weights) {
    const WeightBytes& bytes = sizes.at(&weight.spec());
    numbers.insert(numbers.end(), {bytes.value, bytes.gradient, weight.spec().shape[0]});
  }
  return std::tuple(std::type_index(typeid(block)), block.state(), std::move(numbers));
}

double bytes_of(const Tensor& x) { return x.defined() ? static_cast<double>(x.storage().nbytes()) : 0; }

void multiply(BlockCost& cost, int64_t times) {
  const auto factor = static_cast<double>(times);
  for (double* bytes : {&cost.input, &cost.graph, &cost.peak}) *bytes *= factor;
  for (Work* work : {&cost.forward, &cost.backward}) {
    for (double* count : {&work->recurrent, &work->tensors, &work->bytes, &work->context_bytes, &work->expert_bytes})
      *count *= factor;
    for (Work::Attention& attention : work->attention) attention.queries *= times;
    for (Work::Product& product : work->products) {
      (product.across ? product.depth : product.rows) *= factor;
      product.bytes *= factor;
    }
  }
}

/// Runs the block as a walk does, on an input like `carried`, which then becomes like its output.
BlockCost run_traced(const Block& block, const Pass& pass, Activations& carried, bool trains, at::Device device) {
  Trace trace(device);
  const c10::AutoGradMode graph(trains);
  const Activations input = carried.map([&](const Tensor& x) { return at::empty_like(x).requires_grad_(trains); });
  trace.work = {};
  const Activations output = block.forward(pass, input);
  BlockCost cost{.graph = trace.bytes(), .forward = std::exchange(trace.work, {})};
  for (const auto field : Activations::fields) {
    // The next block counts the output, which includes what this one only passes on.
    cost.graph -= bytes_of(output.*field);
    if (!(input.*field).is_same(output.*field)) cost.input += bytes_of(input.*field);
  }
  if (trains) backpropagate(output.list(), output.map([](const Tensor& x) { return at::empty_like(x); }).list());
  cost.backward = trace.work;
  cost.peak = trace.peak();
  carried = output.map([](const Tensor& x) { return x.detach(); });
  return cost;
}

}  // namespace

BlockTracer::BlockTracer(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Sizes& sizes,
                         int expert_ranks)
    : device_(runtime.device()),
      activations_(runtime.activation_dtype()),
      backend_(gpu::tracing_backend(device_.is_cuda() ? std::optional(runtime.capability) : std::nullopt)),
      gpu_kernels_(gpu::kernels_for(*backend_)),
      kernels_(runtime.arithmetic() == Arithmetic::gpu     ? gpu_kernels_.get()
               : runtime.arithmetic() == Arithmetic::plain ? &plain_kernels()
               : runtime.multiplies_in_bf16()              ? &cpu_bf16_kernels()
                                                           : &cpu_kernels()),
      drops_(model_spec.model.drops),
      expert_ranks_(expert_ranks),
      is_long_(model_spec.config.short_context() ? std::optional(false) : std::nullopt) {
  if (const std::optional<double> beta = model_spec.tuning.beta) {
    const auto logits = [vocabulary = model_spec.config.vocabulary, dtype = activations_](int64_t begin, int64_t end) {
      return without_values({end - begin, vocabulary}, dtype);
    };
    lesson_ = {logits, *beta};
  }
  const Trace gives_addresses(device_);
  std::map<decltype(signature_of(*model_spec.model.blocks[0], sizes)), size_t> seen;
  for (const auto& block : model_spec.model.blocks) {
    // Only the first block takes no input.
    const size_t kind = kinds_.empty() ? 0 : seen.try_emplace(signature_of(*block, sizes), kinds_.size()).first->second;
    if (kind == kinds_.size()) {
      Kind& own = kinds_.emplace_back(Kind{block.get()});
      for (const Weight& weight : block->weights) {
        const auto [spec, bytes] = leased_part(weight.spec(), sizes.at(&weight.spec()), expert_ranks);
        own.weights.emplace_back(stand_in(spec, bytes, runtime.dtype()),
                                 spec.trained ? without_values(spec.shape, at::kFloat) : Tensor());
        Matrix& folded = own.folded.emplace_back(own.weights.back()).first;
        const std::vector<Linear>& linears = model_spec.model.linears;
        const auto linear = std::ranges::find(linears, weight, &Linear::weight);
        if (linear == linears.end() || !linear->gains_by_folding(folded)) continue;
        folded = without_values(spec.shape, activations_);
        folded.holds_adapter = true;
        own.folded_elements += static_cast<double>(spec.size());
      }
      for (const CachedState& state : block->state()) has_side_input_ = has_side_input_ || state.kind.of_side_input;
    }
    kind_of_.push_back(kind);
  }
}

BlockTracer::Costs BlockTracer::operator()(const BatchShape& shape, PassKind pass_kind) const {
  // A trace takes time for each tile, so a giant micro-batch is traced as several equal ones.
  constexpr double most_rows = 1 << 17;
  const double parts = std::max(std::ceil(std::max(shape.tokens, shape.side) / shape.sharers / most_rows), 1.0);
  const BatchShape part = shape.divided(parts);
  const auto whole = [](double count) { return static_cast<int64_t>(std::ceil(count)); };
  const int64_t tokens = std::max<int64_t>(whole(part.tokens), 1);
  const int64_t keys = std::max(whole(part.keys), tokens);
  // A GPU may hold the scores of many sequences at once, and the plain formula holds those of one.
  const double usual = part.scores / static_cast<double>(tokens);
  const double length = usual >= 1 && kernels_ != &plain_kernels() ? usual : part.longest;
  const bool is_tiled = (pass_kind == PassKind::score || pass_kind == PassKind::recompute) &&
                        std::max(shape.tokens, shape.side) / shape.sharers > static_cast<double>(shape.tile);
  if (pass_kind == PassKind::recompute && !is_tiled) pass_kind = PassKind::train;
  const Counts counts{tokens,
                      whole(part.side),
                      whole(part.scored),
                      keys,
                      length > 0 ? std::min(whole(length), keys) : keys,
                      whole(parts),
                      is_tiled ? whole(static_cast<double>(shape.tiles().length) / parts) : TokenTiles().length,
                      shape.sharers};
  constexpr size_t most_remembered = 256;
  if (known_.size() > most_remembered) known_.clear();
  auto& of_kinds = known_[{counts, pass_kind}];
  if (!of_kinds) of_kinds = std::make_shared<const std::vector<BlockCost>>(trace(counts, pass_kind));
  Costs costs;
  costs.of_kinds_ = of_kinds;
  costs.kind_of_ = &kind_of_;
  return costs;
}

/// Sequences that have as many tokens and keys in all, and whose queries have that many keys on average.
Layout BlockTracer::layout_of(const Counts& counts, PassKind pass_kind) const {
  const auto [tokens, side, scored, keys, length, times, tile, sharers] = counts;
  const int64_t sequences = std::min((keys + length - 1) / length, tokens);
  // The first has this share of all, and the others share the rest alike.
  const auto count = static_cast<double>(sequences);
  const double excess = std::max(count * static_cast<double>(length) / static_cast<double>(keys) - 1, 0.0);
  const double first_share = (1 + std::sqrt((count - 1) * excess)) / count;
  const std::optional<RandomKey> key = has_gradients(pass_kind) && drops_ ? std::optional(RandomKey(0)) : std::nullopt;
  const std::vector<TokenId> ids(std::max(tokens, side));
  LayoutBuilder builder;
  if (has_side_input_) builder.side();
  std::vector<AttentionSpan> spans;
  for (int64_t i = 0, row = 0; i < sequences; ++i) {
    const auto part_of = [&](int64_t all) {
      const int64_t rest = all - std::llround(first_share * static_cast<double>(all));
      return i == 0 ? all - rest : rest * i / (sequences - 1) - rest * (i - 1) / (sequences - 1);
    };
    const Run queries{row, 1 + part_of(tokens - sequences), part_of(keys - tokens)};
    Segment segment{.tokens = std::span(ids).first(queries.length), .dropout_key = key, .is_long = is_long_};
    if (side > 0)
      segment.side_input = builder.side().add({std::span(ids).first(std::max<int64_t>(part_of(side), 1)), {}, key});
    builder.add(segment);
    // Shared or cached keys are not the rows in order, so a GPU gathers them.
    spans.push_back({queries, {{keys > tokens ? 1 : row, queries.position + queries.length}}});
    row += queries.length;
  }
  for (int64_t i = 0; i < scored; i += sharers) builder.score(0, 0, 0);
  if (sharers > 1) {
    builder.fill_up(sharers, sharers, {.tokens = std::span(ids).first(1), .dropout_key = key, .is_long = is_long_});
    return builder.build_shard(0, sharers, at::kMeta);
  }
  Layout layout = builder.build(at::kMeta);
  if (pass_kind == PassKind::sample || pass_kind == PassKind::sample_folded) layout.targets_N.reset();
  layout.keys.insert_or_assign({}, KeyMap(std::move(spans), at::kMeta));
  return layout;
}

std::vector<BlockCost> BlockTracer::trace(const Counts& counts, PassKind pass_kind) const {
  std::optional<Trace> of_pass(std::in_place, device_);
  Pass pass{.kernels = *kernels_, .layout = layout_of(counts, pass_kind), .dtype = activations_, .lesson = lesson_};
  if (pass_kind == PassKind::train_linear)
    pass.known_gradient_N = without_values(pass.layout.scored_N.sizes(), at::kFloat);
  for (Pass* each : {&pass, pass.side.get()}) {
    if (each != nullptr) each->tiles = TokenTiles::of(each->layout.tokens_T.size(0), counts.tile);
  }
  if (pass_kind == PassKind::recompute) pass.start_recomputing();
  TracedCommunicator context(0, counts.sharers, &Work::context_bytes);
  TracedCommunicator experts(expert_ranks_ - 1, expert_ranks_, &Work::expert_bytes);
  pass.connect(&context, expert_ranks_ > 1 ? &experts : nullptr);
  const double pass_bytes = of_pass->bytes();
  of_pass.reset();
  std::vector<BlockCost> costs;
  Activations carried;
  for (const auto& [block, stand_ins, folded, folded_elements] : kinds_) {
    // An engine asks in the middle of a step, when some weights may be leased.
    std::vector<std::pair<Matrix, Tensor>> bound = pass_kind == PassKind::sample_folded ? folded : stand_ins;
    const auto swap_weights = [&] {
      for (size_t i = 0; i < bound.size(); ++i) bound[i] = block->weights[i].bind(bound[i].first, bound[i].second);
    };
    swap_weights();
    const auto restore = c10::make_scope_exit(swap_weights);
    costs.push_back(run_traced(*block, pass, carried, has_gradients(pass_kind), device_));
    costs.back().peak += pass_bytes;
    multiply(costs.back(), counts.times);
  }
  return costs;
}

}  // namespace burnish
