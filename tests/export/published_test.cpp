#include <gmock/gmock.h>

#include "export/gguf/hyperparameters.h"
#include "export/gguf/tensor_types.h"
#include "model/layers/decoder.h"
#include "support/files.h"

namespace burnish::gguf {
namespace {

/// The tiny models cannot show that the settings of real ones are all among those that llama.cpp has.
TEST(PublishedModels, EachHasAPlaceForAllItsTensorsInAboutFiveBitsAWeight) {
  const std::optional<Path> samples = testing::samples_folder();
  if (!samples) GTEST_SKIP() << "there are no sample files";
  for (const auto& entry : std::filesystem::directory_iterator(*samples / "configs")) {
    SCOPED_TRACE(entry.path().filename().string());
    const DecoderConfig config = read_config(entry.path());
    if (config.encoder) continue;
    const Architecture& architecture = architecture_of(config);
    EXPECT_GE(hyperparameters(config, architecture, [](const std::string&) {}).context_length, 2048);
    const Model model = build_decoder(config, {});
    int64_t weights = 0;
    for (const Parameter& parameter : model.parameters) weights += parameter.weight.spec().size();
    int64_t mapped = 0;
    int64_t bytes = 0;
    for (const TensorEntry& tensor :
         choose_types(map_tensors(config, model.tensors, architecture), config, file_types().back())) {
      mapped += c10::multiply_integers(tensor.shape);
      bytes += tensor.bytes();
    }
    EXPECT_EQ(mapped, weights);
    // Where rows are no multiple of 256, as in the smallest models, blocks have 5.5 or 8.5 bits.
    EXPECT_THAT(8.0 * static_cast<double>(bytes) / static_cast<double>(weights),
                ::testing::AllOf(::testing::Gt(4.5), ::testing::Lt(7)));
  }
}

}  // namespace
}  // namespace burnish::gguf
