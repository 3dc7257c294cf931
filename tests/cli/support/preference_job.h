#pragma once

#include "cli/support/job.h"

namespace burnish::testing {

/// Seeded rows of random letters, with "prompt", "chosen", "rejected" and, for some, "margin".
std::string random_pairs(int count);
/// The same with "prompt", "completion" and "label".
std::string random_completions(int count);

/// A test that runs jobs of any method on ten pairs, in steps of four, into a folder of its own.
struct PreferenceJobs : ::testing::Test {
  /// The command line of "dpo" or "eval dpo", say, for a model.
  [[nodiscard]] Words job(const std::string& command, const Path& model) const;
  /// Returns the output folder.
  Path train(const std::string& method, const Path& model, const std::string& name, const Words& options = {});
  [[nodiscard]] Json evaluate(const std::string& method, const Path& model, const Words& options = {}) const;

  /// A golden model with the tokenizer beside it, and the same with its adapter too.
  [[nodiscard]] Path model(const std::string& family, const Json& changes = Json::object());
  [[nodiscard]] Path adapter(const std::string& family);

  TempFolder folder;
  Path rows = folder.write("pairs.jsonl", random_pairs(10));
  Outcome last;
  int models = 0;
};

}  // namespace burnish::testing
