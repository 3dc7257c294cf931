#include "export/read_back.h"

#include <array>
#include <cmath>
#include <numeric>

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include "core/strings.h"
#include "data/examples/sft_example.h"
#include "engine/segment_tree.h"
#include "model/layers/decoder.h"
#include "ops/pass.h"
#include "train/job.h"

namespace burnish {
namespace {

/// Of a row. It bounds the check's time, which a large model spends on a CPU.
constexpr int64_t most_checked_tokens = 512;

/// For a command that names no rows. A tune shows on these too, though less than on its own.
constexpr std::array<std::array<const char*, 2>, 4> stock_exchanges = {{
    {"Why is the sky blue?",
     "Air scatters the short waves of sunlight far more than the long ones, so blue light "
     "reaches us from every direction."},
    {"What is 17 times 24?", "17 times 20 is 340, and 17 times 4 is 68. Together that makes 408."},
    {"Write a Python function that reverses a string.", "def reverse(text):\n    return text[::-1]"},
    {"Who are you, and what can you do for me?",
     "I am an assistant. I can answer questions, explain things step by "
     "step, and help you to write or to plan."},
}};

std::vector<Example> stock_sample(const Formatter& formatter, size_t rows) {
  std::vector<Example> sample;
  for (const auto& [question, answer] : std::span(stock_exchanges).first(std::min(rows, stock_exchanges.size()))) {
    const Json turns = {{{"role", "user"}, {"content", question}}, {{"role", "assistant"}, {"content", answer}}};
    const Json row = formatter.has_chat_template() ? Json{{"messages", turns}}
                                                   : Json{{"text", fmt::format("{}\n{}", question, answer)}};
    sample.push_back(make_sft_example(row, 0, {}, formatter).examples.at(0));
  }
  return sample;
}

Tensor target_log_probs(const Model& model, const DecoderConfig& config, const std::vector<Example>& sample,
                        const std::function<Tensor(const Weight&)>& value_of) {
  const c10::NoGradGuard no_graph;
  const std::vector<const Example*> examples = pointers_to(sample);
  const Batch batch{.examples = examples, .short_context = config.short_context()};
  std::vector<size_t> groups(examples.size());
  std::iota(groups.begin(), groups.end(), 0);
  const Pass pass{cpu_kernels(), SegmentTree(batch, groups).lay_out()};
  Activations activations;
  for (const auto& block : model.blocks) {
    for (const Weight& weight : block->weights) weight.bind(value_of(weight).contiguous(), {});
    activations = block->forward(pass, activations);
    for (const Weight& weight : block->weights) weight.unbind();
  }
  return activations.scores_NX.select(1, static_cast<int64_t>(Score::log_prob)).to(at::kDouble);
}

Tensor log_probs_of(const MergedWeights& weights, const std::vector<Example>& sample) {
  const ModelSpec& model_spec = weights.model_spec();
  return target_log_probs(model_spec.model, model_spec.config, sample,
                          [&](const Weight& weight) { return weights.read(weight); });
}

}  // namespace

void CheckOptions::declare(OptionTable& table) {
  table.section("Check");
  data.declare(table, "Rows as for `sft`, on which the result is checked. Without any, it is a few stock questions.");
  table.option("check_rows", rows, "How many of the first rows to check the result on. 0 skips the check.").at_least(0);
}

std::vector<Example> CheckOptions::sample(const ModelSpec& model_spec, const FormatOptions& format,
                                          const Invocation& call) const {
  const bool names_rows = !data.source.name.empty();
  const bool is_checkable = model_spec.tuning.head == Head::tokens && !model_spec.config.encoder;
  if (rows == 0 || !is_checkable || !names_rows) {
    call.warn_without_effect({"dataset_name", "dataset_train_split", "dataset_config", "dataset_revision",
                              "dataset_columns", "ignore_fields"},
                             rows == 0 || !is_checkable ? "there is no check" : "no dataset_name is given");
  } else if (data.ignores_split()) {
    call.warn_without_effect({"dataset_train_split"}, "dataset_name is one file");
  }
  if (rows == 0) return {};
  if (!is_checkable) {
    call.console.note("The result of a reward model or an encoder-decoder is not checked.");
    return {};
  }
  std::vector<Example> examples;
  if (names_rows) {
    const Formatter formatter(model_spec.files.tokenizer, format);
    SplitInput input = data.input(request_on(call.console));
    input.most_rows = rows;
    RowStream stream(std::move(input));
    stream.convert([&](const Json& row, int64_t line) { return make_sft_example(row, line, {}, formatter).examples; },
                   [&](const Row& row) {
                     if (!row.empty()) stream.add(row);
                   });
    examples = examples_of(stream.finish());
  }
  try {
    if (!names_rows) examples = stock_sample(Formatter(model_spec.files.tokenizer, format), rows);
    const auto most = static_cast<size_t>(std::min(most_checked_tokens, model_spec.config.context_length()));
    for (Example& example : examples) {
      example.tokens.resize(std::min(example.tokens.size(), most));
      example.is_target.resize(example.tokens.size());
      model_spec.config.check_fits(example);
    }
  } catch (const InputError& error) {
    if (names_rows) throw error.at(data.source.name);
    // The weights can be written whatever the tokenizer is.
    call.console.warn("the result is not checked: " + error.problem());
    return {};
  }
  std::erase_if(examples, [](const Example& example) { return example.target_count() == 0; });
  if (!examples.empty()) return examples;
  throw InputError(
      fmt::format("{}: no row to check on has a target in its first {} tokens.", data.source.name, most_checked_tokens),
      "Name shorter rows, or leave dataset_name out.");
}

Fidelity Fidelity::of(const Tensor& trained_N, const Tensor& written_N, const Tensor& base_N) {
  const auto mean = [](const Tensor& x_N) { return x_N.mean().item<double>(); };
  Fidelity result{.targets = trained_N.size(0),
                  .error = mean((written_N - trained_N).abs()),
                  .trained_loss = -mean(trained_N),
                  .written_loss = -mean(written_N)};
  if (!base_N.defined() || base_N.equal(trained_N)) return result;
  const Tensor effect_N = trained_N - base_N;
  const Tensor shipped_N = written_N - base_N;
  const double energy = mean(effect_N.square());
  const double slope = mean(shipped_N * effect_N) / energy;
  // White's (1980) estimate, since rounding moves unlikely tokens more than others.
  const double spread = mean(((shipped_N - slope * effect_N) * effect_N).square());
  result.tune = {mean(effect_N.abs()), slope, std::sqrt(spread / static_cast<double>(result.targets)) / energy};
  return result;
}

Json Fidelity::json() const {
  Json json = {{"targets", targets}, {"error", error}, {"trained_loss", trained_loss}, {"written_loss", written_loss}};
  if (!tune) return json;
  json.update({{"effect", tune->effect}, {"kept", tune->kept}, {"kept_standard_error", tune->standard_error}});
  return json;
}

void Fidelity::show(Console& console, std::string_view remedy) const {
  console.note(fmt::format(
      "Read back on {}: log-probs are {:.2g} from the trained model's on average, and the loss is {:.4f} for {:.4f}.",
      counted(targets, "token"), error, written_loss, trained_loss));
  if (!tune) return;
  console.note(fmt::format("The adapter moves them by {:.2g}, and the result keeps {:.0f}% (± {:.0f}%) of that.",
                           tune->effect, 100 * tune->kept, 100 * tune->standard_error));
  if (error > tune->effect) {
    console.warn(fmt::format("rounding changes the model more than the adapter does.\n{}", remedy));
  } else if (tune->keeps_less_than(0.9)) {
    console.warn(fmt::format("rounding has erased a part of the tune.\n{}", remedy));
  }
}

Fidelity measure_fidelity(const MergedWeights& trained, const Quantization& quantization, const WrittenTensors& written,
                          const std::vector<Example>& sample) {
  const auto value_of = [&](const Weight& weight) {
    const WeightSpec& spec = weight.spec();
    if (spec.members.empty()) return written(spec.name);
    std::vector<Tensor> members(spec.members.size());
    std::ranges::transform(spec.members, members.begin(), written);
    return at::cat(members).view(spec.shape);
  };
  const DecoderConfig& config = trained.config();
  const Tensor written_N = target_log_probs(build_decoder(config, {.dropout = false}), config, sample, value_of);
  if (!written_N.isfinite().all().item<bool>()) {
    throw Error("the result gives log-probs that are not finite, so it is not kept.",
                "The model's weights are damaged, or too large for this type.");
  }
  Tensor base_N;
  if (ModelFiles files = trained.model_spec().files; files.adapter) {
    files.adapter.reset();
    files.least_vocabulary = config.vocabulary;
    const ModelSpec base(files, nullptr);
    base_N = log_probs_of(MergedWeights(base, at::kFloat, quantization), sample);
  }
  return Fidelity::of(log_probs_of(trained, sample), written_N, base_N);
}

}  // namespace burnish
