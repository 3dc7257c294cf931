// Reward models, DPO and KTO against TRL, and the losses that it lacks against their formulas.
// `./dev golden preferences` makes the values.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <regex>
#include <sstream>

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

std::vector<Json> jobs_of(const std::string& method) {
  std::vector<Json> jobs;
  std::istringstream lines(read_file(golden_path("preferences/expected.jsonl")));
  for (std::string line; std::getline(lines, line);) {
    if (Json job = Json::parse(line); job["method"] == method) jobs.push_back(std::move(job));
  }
  return jobs;
}

Words flags(const Json& options) {
  Words words;
  for (const auto& [name, value] : options.items()) {
    words.push_back("--" + name);
    const bool is_path = name.ends_with("_path") || name.ends_with("dataset_name");
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
      const std::string word = item.is_string() ? item.get<std::string>() : item.dump();
      words.push_back(is_path ? golden_path(word).string() : word);
    }
  }
  return words;
}

/// What an error is a share of. Metrics in nats or logits pass through zero, so theirs is at least 1.
double scale_of(const std::string& key, double value) {
  static const std::regex is_signed("(eval_)?(rewards/(chosen|rejected|margins)|logits/.*|.*_reward|margin|kl)");
  return std::regex_match(key, is_signed) ? std::max(std::abs(value), 1.0) : std::abs(value);
}

void expect_lines(const std::vector<Json>& lines, const Json& expected) {
  ASSERT_EQ(lines.size(), expected.size());
  for (size_t i = 0; i < lines.size(); ++i) {
    for (const auto& [key, value] : expected[i].items()) {
      ASSERT_TRUE(lines[i].contains(key)) << key << " is not in " << lines[i];
      const auto wanted = value.get<double>();
      EXPECT_NEAR(lines[i][key].get<double>(), wanted, 1e-4 * scale_of(key, wanted)) << key << " of line " << i + 1;
    }
  }
}

/// The norm, and products with two chirps of unit variance, which an error moves by about that error's norm.
std::vector<double> digest(const Tensor& update) {
  const Tensor values = update.flatten().to(at::kDouble);
  const Tensor squares = at::arange(values.numel(), values.options()).square();
  const auto probe = [&](double rate) {
    return values.dot((squares * rate).cos()).item<double>() * std::numbers::sqrt2;
  };
  return {values.norm().item<double>(), probe(1), probe(2)};
}

/// `expected` has a digest for each trained tensor, in the order of their names.
void expect_updates(const Weights& before, const Weights& after, const Json& expected) {
  ASSERT_EQ(after.size(), expected.size());
  size_t index = 0;
  for (const auto& [name, value] : after) {
    const auto wanted = expected[index++].get<std::vector<double>>();
    EXPECT_THAT(digest(value - before.at(name)), ::testing::Pointwise(::testing::DoubleNear(1e-3 * wanted[0]), wanted))
        << name;
  }
}

class PreferenceGolden : public ::testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Methods, PreferenceGolden, ::testing::Values("reward", "dpo", "kto"),
                         [](const auto& test) { return test.param; });

TEST_P(PreferenceGolden, MetricsAndWeightsMatch) {
  const TempFolder folder;
  const std::vector<Json> jobs = jobs_of(GetParam());
  ASSERT_FALSE(jobs.empty());
  for (const Json& job : jobs) {
    const auto name = job["name"].get<std::string>();
    SCOPED_TRACE(name);
    const Json& options = job["options"];
    const Path output = folder / name;
    Words words = Words{GetParam(), "--output_dir", output, "--save_strategy", "no"} + flags(options);
    if (options.contains("precompute_ref_log_probs")) words = words + Words{"--reference_cache_dir", folder / "cache"};
    run_ok(words);

    expect_lines(logged(output), job["steps"]);
    expect_lines(logged(output, "eval_loss"), job["evaluations"]);
    const bool is_lora = options.contains("adapter_name_or_path");
    const std::string stem = is_lora ? "adapter_model" : "model";
    const Path start = golden_path(options[is_lora ? "adapter_name_or_path" : "model_name_or_path"].get<std::string>());
    expect_updates(read_weights(start, stem), read_weights(output, stem), job["updates"]);
  }
}

}  // namespace
}  // namespace burnish::testing
