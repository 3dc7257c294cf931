// What a GPU would be asked to do, as sim counts it. Each budget is what decides the speed there.

#include <c10/core/GradMode.h>
#include <gmock/gmock.h>

#include "comm/ranks.h"
#include "engine/devices.h"
#include "engine/tiny_policy.h"
#include "ops/autograd.h"
#include "ops/kernels/sim/counts.h"
#include "ops/kernels/sim/device.h"
#include "sampler/rollouts.h"

namespace burnish {
namespace {

const Json qwen3_small = {{"model_type", "qwen3"},     {"hidden_size", 1024},      {"intermediate_size", 3072},
                          {"num_attention_heads", 16}, {"num_key_value_heads", 8}, {"head_dim", 128},
                          {"num_hidden_layers", 1},    {"vocab_size", 151'936},    {"dtype", "bfloat16"}};

Json qwen3_mixture(int64_t experts) {
  Json config = qwen3_small;
  config.update({{"model_type", "qwen3_moe"},
                 {"hidden_size", 2048},
                 {"num_attention_heads", 32},
                 {"num_key_value_heads", 4},
                 {"num_experts", experts},
                 {"num_experts_per_tok", 8},
                 {"moe_intermediate_size", 768},
                 {"norm_topk_prob", true}});
  return config;
}

const RuntimeOptions as_a_gpu{.named_dtype = at::kBFloat16, .device_name = "sim", .named_kernels = Arithmetic::gpu};

/// A model's first layer under LoRA on all linear layers, with zeros for weights.
struct CountedLayer {
  static constexpr int64_t tokens = 24;

  CountedLayer(const Json& config, double dropout, bool in_four_bits = false) {
    write_json(folder / "config.json", config);
    const TuningOptions tuning{
        .use_peft = true, .lora = {.dropout = dropout, .targets = {"all-linear"}}, .balance_weight = 0};
    spec.emplace(ModelFiles{.base = folder.path(), .needs_weights = false}, &tuning);
    runtime.quantization.four_bits = in_four_bits;
    for (const Weight& weight : block().weights) {
      const WeightSpec& own = weight.spec();
      const Tensor gradient = own.trained ? zeros(own.shape, at::kFloat) : Tensor();
      if (!in_four_bits || own.use == WeightUse::other) {
        weight.bind(zeros(own.shape), gradient);
        continue;
      }
      const auto [outputs, inputs] = outputs_and_inputs(own);
      weight.bind({Quantized{zeros(own.size() / 2, at::kByte), zeros(16, at::kFloat),
                             zeros(own.size() / 64, at::kFloat), 64, outputs, inputs},
                   false},
                  {});
    }
  }

  static Tensor zeros(at::IntArrayRef shape, DType dtype = at::kBFloat16) {
    return at::zeros(shape, at::TensorOptions(sim::device()).dtype(dtype));
  }

  [[nodiscard]] const Block& block() const { return *spec->model.blocks[1]; }

  /// Forward and backward.
  [[nodiscard]] sim::Counts training() const {
    LayoutBuilder builder;
    builder.add({.tokens = std::vector<TokenId>(tokens), .dropout_key = RandomKey(0)});
    const Pass pass{.kernels = runtime.kernels(), .layout = builder.build(sim::device()), .dtype = at::kBFloat16};
    const Tensor grad_TD = zeros({tokens, spec->config.width});
    const Tensor x_TD = grad_TD.clone().requires_grad_();
    warm_up(pass, x_TD);
    backpropagate({block().forward(pass, {x_TD}).hidden_TD}, {grad_TD});
    return sim::take_counts();
  }

  /// With the weights as a rollout has them.
  [[nodiscard]] sim::Counts decoding() const {
    for (const Linear& linear : spec->model.linears) {
      Matrix folded = zeros(linear.weight.spec().shape);
      folded.holds_adapter = true;
      linear.weight.bind(folded, {});
    }
    LayoutBuilder builder;
    const std::array<TokenId, 1> token = {1};
    for (int64_t i = 0; i < 2; ++i) {
      const std::vector<Run> rows = {{100 * i, 100, 0}};
      builder.read_cache({}, builder.add({.tokens = token, .cached = 99}), rows);
      builder.write_cache({}, rows, 99);
    }
    KvCache cache{.rows = {{KvKind(), 200}}};
    const Pass pass{runtime.kernels(), builder.build(sim::device()), at::kBFloat16, &cache};
    const Tensor x_SD = zeros({2, spec->config.width});
    const c10::NoGradGuard no_graph;
    warm_up(pass, x_SD);
    std::ignore = block().forward(pass, {x_SD});
    return sim::take_counts();
  }

  /// A pass's first layer also works out what all layers share.
  void warm_up(const Pass& pass, const Tensor& x_TD) const {
    const c10::NoGradGuard no_graph;
    std::ignore = block().forward(pass, {x_TD});
    sim::take_counts();
  }

  [[nodiscard]] double planned_launches() const {
    const BlockCost cost =
        ModelCost(*spec, runtime, Optimizer()).traced({.tokens = tokens, .scored = 1}, PassKind::train)[1];
    return cost.forward.launches + cost.backward.launches;
  }

  testing::TempFolder folder;
  RuntimeOptions runtime = as_a_gpu;
  std::optional<ModelSpec> spec;
};

/// Its figures also go into the test's record.
void expect_within(const sim::Counts& counts, int64_t launches, const std::string& name) {
  EXPECT_LE(counts.launches, launches) << name;
  EXPECT_EQ(counts.synchronisations, 0) << name;
  EXPECT_EQ(counts.bus_bytes, 0) << name;
  ::testing::Test::RecordProperty(name + "_launches", counts.launches);
  ::testing::Test::RecordProperty(name + "_bytes", counts.device_bytes);
}

TEST(Launches_sim, OfADenseLayer) {
  const CountedLayer layer(qwen3_small, 0);
  const sim::Counts plain = layer.training();
  const sim::Counts dropping = CountedLayer(qwen3_small, 0.05).training();
  expect_within(plain, 45, "lora");
  expect_within(dropping, 45, "dropout");
  EXPECT_LT(dropping.device_bytes - plain.device_bytes, 8 * CountedLayer::tokens * 16) << "dropout moves only its keys";
  EXPECT_NEAR(layer.planned_launches(), static_cast<double>(plain.launches), 2);
  expect_within(CountedLayer(qwen3_small, 0, true).training(), 45 + 2 * 7, "qlora");

  const sim::Counts step = layer.decoding();
  expect_within(step, 18, "decoding");
  constexpr int64_t weights = int64_t{2} * 1024 * (2 * 2048 + 2 * 1024 + 3 * 3072);
  constexpr int64_t cache = int64_t{2} * 200 * 2 * 1024;
  // Writing a row of the cache counts as using all of it.
  EXPECT_LT(step.device_bytes, (weights + 2 * cache) * 1.02);
}

TEST(Launches_sim, OfExpertsDoNotGrowWithTheirNumber) {
  for (const bool in_four_bits : {false, true}) {
    const CountedLayer layer(qwen3_mixture(128), 0, in_four_bits);
    const sim::Counts counts = layer.training();
    expect_within(counts, 120, in_four_bits ? "qlora" : "lora");
    EXPECT_EQ(counts.launches, CountedLayer(qwen3_mixture(8), 0, in_four_bits).training().launches);
    EXPECT_NEAR(layer.planned_launches() / static_cast<double>(counts.launches), 1, 0.1);
    if (!in_four_bits) expect_within(layer.decoding(), 40, "decoding");
  }
}

TEST(Launches_sim, ADecodedTokenSynchronisesOnceAndOnlyItsIdComesBack) {
  for (const char* family : {"qwen3", "qwen3_5", "lfm2", "gemma4"}) {
    testing::TinyPolicy tiny(family, true, as_a_gpu);
    const std::vector<Example> prompts = testing::prompts_for(tiny.policy, {9, 5});
    const auto counts_for = [&](int64_t tokens) {
      sim::take_counts();
      complete(tiny.policy, pointers_to(prompts),
               {.max_new_tokens = tokens, .temperature = 1, .top_k = 9, .top_p = 0.9, .repetition_penalty = 1.1},
               RandomKey(0));
      return sim::take_counts();
    };
    const sim::Counts shorter = counts_for(10);
    const sim::Counts longer = counts_for(11);
    EXPECT_EQ(longer.synchronisations - shorter.synchronisations, 1) << family;
    EXPECT_LT(longer.bus_bytes - shorter.bus_bytes, 1024) << family;
  }
}

TEST(Launches_sim, OfAnUpdateDoNotGrowWithTheTensors) {
  const auto counts_for = [](int tensors) {
    WeightStore store(as_a_gpu.kernels(), at::kBFloat16, {}, {.device = sim::device()});
    for (int i = 0; i < tensors; ++i) store.create(Weight({std::to_string(i), {16, 64}, true}), at::ones({16, 64}));
    for (int64_t number = 1; number <= 2; ++number) {
      sim::take_counts();
      store.settle_gradients();
      store.update({0.1, number});
    }
    return sim::take_counts();
  };
  const sim::Counts many = counts_for(392);
  EXPECT_EQ(many.launches, counts_for(2).launches);
  EXPECT_LE(many.launches, 12);
  EXPECT_EQ(many.synchronisations, 1);
}

/// Goes through the host, and counts what NCCL would launch.
class CountingLink final : public DeviceLink {
 public:
  explicit CountingLink(Group group) : group_(std::move(group)) {}

  std::function<void()> all_gather(const std::vector<Tensor>& parts) override {
    return counted(group_.all_gather(parts));
  }
  std::function<void()> reduce_scatter(const std::vector<Tensor>& parts) override {
    return counted(group_.reduce_scatter(parts));
  }
  std::function<void()> send(const Tensor& x, int to) override { return counted(group_.send(x, to)); }
  std::function<void()> receive(const Tensor& into, int from) override { return counted(group_.receive(into, from)); }

  void together(const std::function<void()>& work) override {
    const int64_t before = launches;
    work();
    launches = std::min(launches, before + 1);
  }

  int64_t launches = 0;

 private:
  std::function<void()> counted(Pending pending) {
    ++launches;
    return [held = std::make_shared<Pending>(std::move(pending))] { held->wait(); };
  }

  Group group_;
};

/// The norm of a step's gradients.
double step_of(testing::TinyPolicy& tiny) {
  const std::vector<Example> examples = {testing::random_example(1, 12, 3), testing::random_example(2, 31, 9)};
  Engine(tiny.policy, {}, 1 << 30).forward_backward({pointers_to(examples)}, negative_log_likelihood());
  return tiny.policy.store().settle_gradients();
}

TEST(Launches_sim, EachBlockIsOneCollectiveInEachPass) {
  const RuntimeOptions runtime{.device_name = "sim"};
  testing::TinyPolicy alone("qwen3_moe", false, runtime);
  const double expected = step_of(alone);
  testing::on_ranks(2, [&](const World& world) {
    Ranks ranks = arrange_ranks(world, 1);
    const auto link = std::make_shared<CountingLink>(ranks.peers);
    ASSERT_TRUE(ranks.peers.adopt(link, sim::device()));
    testing::TinyPolicy tiny("qwen3_moe", false, runtime,
                             ExecutionPlan{{.device = sim::device(), .zero_stage = 3, .ranks = ranks}});
    link->launches = 0;
    EXPECT_NEAR(step_of(tiny) / expected, 1, 1e-5);
    // Two gathers and a reduction, but the head's two passes have one lease.
    EXPECT_EQ(link->launches, 3 * std::ssize(tiny.policy.model().blocks) - 1);
  });
}

TEST(Launches_sim, LinkedStagesPassTheirTensorsFromDeviceToDevice) {
  const RuntimeOptions runtime{.device_name = "sim"};
  testing::TinyPolicy alone("qwen3", false, runtime);
  const double expected = step_of(alone);
  testing::on_ranks(2, [&](const World& world) {
    Ranks ranks = arrange_ranks(world, 2);
    const auto onward = std::make_shared<CountingLink>(world.split(0));
    const auto back = std::make_shared<CountingLink>(world.split(0));
    ASSERT_TRUE(ranks.onward.adopt_one_way(onward, sim::device(), 1));
    ASSERT_TRUE(ranks.back.adopt_one_way(back, sim::device(), -1));
    testing::TinyPolicy tiny("qwen3", false, runtime, ExecutionPlan{{.device = sim::device(), .ranks = ranks}});
    onward->launches = back->launches = 0;
    EXPECT_NEAR(step_of(tiny) / expected, 1, 1e-5);
    // Activations or their gradients, and the gradient of the tied embedding.
    EXPECT_GE(onward->launches, 2);
    EXPECT_EQ(back->launches, onward->launches);
  });
}

}  // namespace
}  // namespace burnish
