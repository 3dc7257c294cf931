// Whole models on an accelerator, against the CPU.

#include "engine/devices.h"

#include "comm/ranks.h"
#include "engine/tiny_policy.h"
#include "ops/faulty_backend.h"
#include "ops/gpu/kernels.h"
#include "support/devices.h"

namespace burnish {
namespace {

using testing::close;
using testing::random_example;
using testing::TinyPolicy;

std::vector<Example> examples_for(const Policy& policy) {
  std::vector<Example> examples = {random_example(1, 12, 1), random_example(2, 31, 9), random_example(3, 97, 80)};
  if (policy.config().encoder) {
    for (Example& example : examples) example.source = random_example(4, 100 - example.length(), 0).tokens;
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
                                            ::testing::Values("llama3", "mistral", "qwen3", "gpt2", "mixtral", "bart")),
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

      TinyPolicy offloaded(family, with_adapter, runtime,
                           Plan{{.device = runtime.device(), .offload_params = true, .offload_optimizer = true}});
      EXPECT_TRUE(close(offloaded.gradients(examples, {.offload_activations = true}), resident,
                        dtype == at::kFloat ? 1e-5 : 0x1p-7))
          << dtype;
    }
  }
}

TEST_P(OnDevice, SamplesAreThoseOfTheCpu) {
  const auto sample = [&](const RuntimeOptions& runtime) {
    TinyPolicy tiny(family, true, runtime);
    std::vector<TokenId> tokens;
    for (const Completion& drawn : Engine(tiny.policy, {}, 1 << 30)
                                       .sample(pointers_to(testing::prompts_for(tiny.policy, {1, 70, 9})), 2,
                                               {.max_new_tokens = 20, .temperature = 1}, RandomKey(1))) {
      tokens.insert(tokens.end(), drawn.tokens.begin(), drawn.tokens.end());
    }
    return tokens;
  };
  EXPECT_EQ(sample(started(at::kFloat)), sample({.device_name = "cpu"}));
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
