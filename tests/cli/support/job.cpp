#include "cli/support/job.h"

#include <sstream>

#include "cli/program.h"
#include "store/tensor_io.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

std::vector<Json> parse_lines(const std::string& text) {
  std::vector<Json> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line));
  return lines;
}

}  // namespace

std::vector<Json> Outcome::lines() const { return parse_lines(out); }

Path program_path() { return BURNISH_PROGRAM; }

Outcome run(const Words& arguments) {
  std::ostringstream out;
  std::ostringstream err;
  Console console({out}, {err});
  const int status = run_program(arguments, console, program_path());
  return {status, out.str(), err.str()};
}

Outcome run_ok(const Words& arguments) {
  Outcome outcome = run(arguments);
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return outcome;
}

::testing::AssertionResult failed(const Outcome& outcome, int status, const Words& parts) {
  const auto said = [&](const std::string& part) { return outcome.err.find(part) != std::string::npos; };
  if (outcome.status == status && std::ranges::all_of(parts, said)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << outcome.status << ":\n" << outcome.err;
}

Words tiny_at(const Path& model) {
  return {"--model_name_or_path",     model,
          "--tokenizer_name_or_path", golden_path("models/tokenizer"),
          "--dataset_name",           golden_path("models/rows.jsonl")};
}

Words tiny(const std::string& family) { return tiny_at(golden_path("models") / family / "model"); }

Words tiny_adapter(const std::string& family) {
  return tiny(family) + Words{"--adapter_name_or_path", golden_path("models") / family / "adapter"};
}

Path changed_model(const std::string& family, const Json& changes, const Path& folder) {
  std::filesystem::copy(golden_path("models") / family / "model", folder);
  Json config = read_json_object(folder / "config.json");
  config.update(changes);
  write_json(folder / "config.json", config);
  return folder;
}

Weights read_weights(const Path& folder, const std::string& stem) {
  const TensorFiles files(folder, stem);
  Weights weights;
  for (const auto& [name, stored] : files.tensors()) weights[name] = read_tensor(stored);
  return weights;
}

void write_weights(const Path& folder, const std::string& stem, const Weights& weights) {
  std::vector<TensorToSave> tensors;
  for (const auto& [name, value] : weights) {
    tensors.push_back({name, value.sizes().vec(), value.scalar_type(), [&](int) { return value; }});
  }
  save_tensors(folder, stem, tensors, {.shard_bytes = 8000});
}

std::vector<Json> logged(const Path& output, const std::string& key) {
  std::vector<Json> lines = parse_lines(read_file(output / "metrics.jsonl"));
  std::erase_if(lines, [&](const Json& line) { return !line.contains(key); });
  for (Json& line : lines) {
    line.erase("step_time");
    line.erase("eval_runtime");
  }
  return lines;
}

::testing::AssertionResult same_weights(const Path& actual, const Path& expected, double tolerance) {
  const std::string stem = TensorFiles::exist(expected, "model") ? "model" : "adapter_model";
  const Weights weights = read_weights(actual, stem);
  for (const auto& [name, value] : read_weights(expected, stem)) {
    if (auto result = close(weights.at(name), value, tolerance); !result) return result << " in " << name;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult same_run(const Path& actual, const Path& expected, double tolerance) {
  const std::vector<Json> lines = logged(actual, "step");
  const std::vector<Json> wanted = logged(expected, "step");
  if (lines.size() != wanted.size() || lines.empty())
    return ::testing::AssertionFailure() << Json(lines) << Json(wanted);
  for (size_t i = 0; i < lines.size(); ++i) {
    for (const auto& [key, value] : wanted[i].items()) {
      if (std::abs(lines[i].at(key).get<double>() - value.get<double>()) <= tolerance * std::abs(value.get<double>()))
        continue;
      return ::testing::AssertionFailure() << lines[i] << ", expected " << wanted[i];
    }
  }
  return same_weights(actual, expected, tolerance);
}

}  // namespace burnish::testing
