// Whole models on an accelerator, against the CPU.

#include "engine/devices.h"

#include <future>

#include "comm/nccl.h"
#include "comm/ranks.h"
#include "engine/tiny_policy.h"
#include "ops/faulty_backend.h"
#include "ops/kernels/gpu/kernels.h"
#include "plan/hardware.h"
#include "sampler/rollouts.h"
#include "support/devices.h"

namespace burnish {
namespace {

using testing::close;
using testing::random_example;
using testing::TinyPolicy;

std::vector<Example> examples_for(const Policy& policy) {
  std::vector<Example> examples = {random_example(1, 12, 1), random_example(2, 31, 9), random_example(3, 97, 80)};
  if (policy.config().encoder) {
    for (Example& example : examples) example.side_input.tokens = random_example(4, 100 - example.length(), 0).tokens;
  }
  return examples;
}

class OnDevice : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  [[nodiscard]] static RuntimeOptions started(DType dtype, const Quantization& quantization = {}) {
    RuntimeOptions runtime{.named_dtype = dtype,
                           .device_name = std::get<0>(GetParam()),
                           .named_kernels = Arithmetic::gpu,
                           .quantization = quantization};
    start_device(runtime, World(), [](const std::string& warning) { ADD_FAILURE() << warning; });
    return runtime;
  }

  std::string family = std::get<1>(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Engine, OnDevice,
                         ::testing::Combine(::testing::ValuesIn(testing::accelerators()),
                                            ::testing::Values("llama3", "mistral", "qwen3", "gpt2", "mixtral", "bart",
                                                              "gemma2", "phi3", "ministral3", "qwen3_5", "lfm2",
                                                              "gemma4", "deepseek_v3", "gpt_oss", "gemma4_moe")),
                         [](const auto& test) { return std::get<0>(test.param) + "_" + std::get<1>(test.param); });

TEST_P(OnDevice, GradientsAreThoseOfTheCpu) {
  for (const bool with_adapter : {false, true}) {
    const Quantization quantization{.four_bits = with_adapter, .nested = true};
    for (const auto& [dtype, bound] : {std::pair{at::kFloat, 1e-4}, {at::kBFloat16, 0.15}}) {
      TinyPolicy on_cpu(family, with_adapter,
                        {.named_dtype = dtype, .device_name = "cpu", .quantization = quantization});
      const std::vector<Example> examples = examples_for(on_cpu.policy);
      const Tensor expected = on_cpu.gradients(examples);
      const RuntimeOptions runtime = started(dtype, quantization);
      const Tensor resident = TinyPolicy(family, with_adapter, runtime).gradients(examples);
      EXPECT_LT(((resident - expected).norm() / expected.norm()).item<double>(), bound) << dtype;

      TinyPolicy offloaded(
          family, with_adapter, runtime,
          ExecutionPlan{{.device = runtime.device(), .offload_params = true, .offload_optimizer = true}});
      EXPECT_TRUE(close(offloaded.gradients(examples, {.offload_activations = true}), resident,
                        dtype == at::kFloat ? 1e-5 : 0x1p-7))
          << dtype;
    }
  }
}

TEST_P(OnDevice, SamplesAreThoseOfTheCpu) {
  // Sequences end at different times and wait for a place, so steps of several sizes take turns, and pages fill up.
  const Sampling plain{.max_new_tokens = 20, .temperature = 1};
  const Sampling ragged{.max_new_tokens = 55,
                        .min_new_tokens = 3,
                        .temperature = 0.8,
                        .top_k = 30,
                        .top_p = 0.9,
                        .repetition_penalty = 1.2,
                        .stop_tokens = {5, 6, 7, 8},
                        .most_running = 5};
  for (const Sampling& sampling : {plain, ragged}) {
    const auto sample = [&](RuntimeOptions runtime) {
      runtime.quantization.four_bits = sampling.top_k > 0;
      TinyPolicy tiny(family, true, runtime);
      std::vector<TokenId> tokens;
      std::vector<float> log_probs;
      for (const Completion& drawn : complete(tiny.policy, pointers_to(testing::prompts_for(tiny.policy, {1, 70, 9})),
                                              sampling, RandomKey(1), {.samples = 3})) {
        tokens.insert(tokens.end(), drawn.tokens.begin(), drawn.tokens.end());
        log_probs.insert(log_probs.end(), drawn.log_probs.begin(), drawn.log_probs.end());
      }
      return std::pair(tokens, at::tensor(log_probs));
    };
    const auto [tokens, log_probs] = sample(started(at::kFloat));
    const auto [wanted, wanted_log_probs] = sample({.device_name = "cpu"});
    ASSERT_EQ(tokens, wanted);
    EXPECT_TRUE(close(log_probs, wanted_log_probs, 1e-4));
  }
}

TEST(Devices, AGpuOfAnUnknownNameIsPricedByItsClocks) {
  const gpu::Description unknown{
      .name = "NVIDIA T400", .capability = 75, .bytes = int64_t{4} << 30, .cycles = 8e9, .bandwidth = 80e9};
  EXPECT_THAT(GpuModel::of(unknown), ::testing::FieldsAre("NVIDIA T400", 75, 4, 4, 1, 80, 32, 32));
  for (const auto& [name, known] : {std::pair{"Tesla T4", "T4"},
                                    {"NVIDIA L40S", "L40S"},
                                    {"NVIDIA H100 80GB HBM3", "H100"},
                                    {"NVIDIA A100-SXM4-40GB", "A100-40GB"},
                                    {"NVIDIA RTX A6000", "A6000"}}) {
    EXPECT_EQ(GpuModel::of({.name = name, .bytes = int64_t{40} << 30}).name, known);
  }
}

class Nccl : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    ::setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/1);
    gpu::select(0);
  }
};

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Nccl);
INSTANTIATE_TEST_SUITE_P(Engine, Nccl, ::testing::ValuesIn(std::vector<std::string>(gpu::count() > 0 ? 1 : 0, "cuda")),
                         [](const auto& test) { return test.param; });

TEST_P(Nccl, MakesARoundTripOnOneRank) {
  Group alone;
  const WaitPolicy wait_policy{.give_up = [](const std::string& message) { ADD_FAILURE() << message; }};
  EXPECT_TRUE(alone.adopt(connect_nccl(load_nccl(), alone, wait_policy), gpu::selected()));
}

TEST_P(Nccl, GivesUpWhenATransferStalls) {
  std::promise<std::string> said;
  const auto link = connect_nccl(
      load_nccl(), {}, {std::chrono::seconds(3), [&](const std::string& message) { said.set_value(message); }});
  // The transfer waits for these products, of which there are enough for four seconds.
  const Tensor x = at::ones({16'384, 16'384}, gpu::selected());
  const double seconds = 2 * std::pow(x.size(0), 3) / (GpuModel::of(gpu::describe(0)).in_fp32 * 1e12);
  for (int i = 0; i < 4 / seconds; ++i) std::ignore = x.mm(x);
  link->all_gather({x})();
  gpu::synchronize();
  std::future<std::string> message = said.get_future();
  ASSERT_EQ(message.wait_for(std::chrono::seconds(0)), std::future_status::ready);
  EXPECT_THAT(message.get(), ::testing::HasSubstr("has not ended within 3 s"));
}

TEST(Devices, AKernelThatIsWrongOnlyAtTheModelsShapeIsReplaced) {
  class WrongAtOneWidth final : public testing::ForwardingBackend {
   public:
    [[nodiscard]] std::pair<Tensor, Tensor> flash(const gpu::Flash& call) const override {
      const auto [out_THK, log_sums] = ForwardingBackend::flash(call);
      return {call.q_THK.size(2) == 8 ? out_THK * 1.1 : out_THK, log_sums};
    }
  };
  const WrongAtOneWidth backend;
  RuntimeOptions runtime{.device_name = "cpu", .named_kernels = Arithmetic::gpu};
  std::vector<std::string> warnings;
  const Warn warn = [&](const std::string& text) { warnings.push_back(text); };
  vet_kernels(runtime, gpu::kernels_for(backend), {}, warn);
  EXPECT_THAT(warnings, ::testing::IsEmpty());
  TinyPolicy on_cpu("qwen3", false, {.device_name = "cpu"});
  vet_for_model(runtime, on_cpu.policy.config(), {}, warn);
  EXPECT_THAT(warnings, ::testing::ElementsAre(::testing::HasSubstr("attention failed")));
  const std::vector<Example> examples = examples_for(on_cpu.policy);
  EXPECT_TRUE(close(TinyPolicy("qwen3", false, runtime).gradients(examples), on_cpu.gradients(examples), 1e-4));
}

TEST(Devices, AKernelThatIsWrongOnOneRankIsReplacedOnAll) {
  TinyPolicy on_cpu("llama3", false, {.device_name = "cpu"});
  const std::vector<Example> examples = examples_for(on_cpu.policy);
  const testing::FaultyBackend faulty;
  std::array<RuntimeOptions, 2> runtimes;
  testing::on_ranks(2, [&](const World& world) {
    RuntimeOptions& runtime = runtimes[world.all().rank()];
    runtime = {.device_name = "cpu", .named_kernels = Arithmetic::gpu};
    std::vector<std::string> warnings;
    const gpu::Backend& backend = world.all().rank() == 1 ? faulty : gpu::host_backend();
    vet_kernels(runtime, gpu::kernels_for(backend), world.all(),
                [&](const std::string& text) { warnings.push_back(text); });
    EXPECT_THAT(warnings, ::testing::AllOf(::testing::SizeIs(3), ::testing::Contains(::testing::HasSubstr(
                                                                     "attention failed its self-check: on rank 1"))));
  });
  const Tensor gradients = TinyPolicy("llama3", false, runtimes[1]).gradients(examples);
  EXPECT_TRUE(close(gradients, on_cpu.gradients(examples), 1e-4));
  EXPECT_TRUE(gradients.equal(TinyPolicy("llama3", false, runtimes[0]).gradients(examples)));
}

}  // namespace
}  // namespace burnish
