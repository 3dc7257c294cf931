#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/formats/json.h"
#include "ops/tensor.h"
#include "support/files.h"

namespace burnish::testing {

struct Words : std::vector<std::string> {
  using vector::vector;

  friend Words operator+(Words left, const Words& right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
  }
};

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;

  /// Standard output, which must be lines of JSON.
  [[nodiscard]] std::vector<Json> lines() const;
};

/// The real program.
Path program_path();

/// Runs a command line in this process. With several ranks, those are processes of the real program.
Outcome run(const Words& arguments);

/// The same, for a command that must succeed.
Outcome run_ok(const Words& arguments);

/// A test that runs `sft` jobs into a folder of its own.
struct SftJobs : ::testing::Test {
  /// Returns the output folder.
  Path train(const std::string& name, const Words& options) {
    last = run_ok(Words{"sft", "--output_dir", folder / name} + options);
    return folder / name;
  }
  [[nodiscard]] Outcome attempt(const Words& options) const {
    return run(Words{"sft", "--output_dir", folder / "out"} + options);
  }

  TempFolder folder;
  Outcome last;
};

/// Whether it ended with this status, and said each of these things.
::testing::AssertionResult failed(const Outcome& outcome, int status, const Words& parts);

/// The options that name a golden model, the tokenizer and the rows.
Words tiny(const std::string& family);
Words tiny_at(const Path& model);
Words tiny_adapter(const std::string& family);

/// A copy of a golden model, with changes to its config.
Path changed_model(const std::string& family, const Json& changes, const Path& folder);

using Weights = std::map<std::string, Tensor>;
Weights read_weights(const Path& folder, const std::string& stem);
void write_weights(const Path& folder, const std::string& stem, const Weights& weights);

/// The lines of metrics.jsonl that have this key, without their times.
std::vector<Json> logged(const Path& output, const std::string& key = "loss");

::testing::AssertionResult same_weights(const Path& actual, const Path& expected, double tolerance);

/// Whether two runs have the same losses, norms and weights: to the bit, or within a relative tolerance.
::testing::AssertionResult same_run(const Path& actual, const Path& expected, double tolerance = 0);

}  // namespace burnish::testing
