#pragma once

#include "cli/support/job.h"

namespace burnish::testing {

/// A test that runs LLaMA-Factory jobs on the model and the sets of tests/golden/factory.
struct FactoryJobs : ::testing::Test {
  /// "train" or "inspect train", say, with a file of these keys.
  [[nodiscard]] Words job(const Words& command, const Json& keys) const {
    Json all = {{"model_name_or_path", model}, {"dataset_dir", data}, {"output_dir", folder / "out"}};
    all.update(keys);
    return command + Words{folder.write("job.yaml", all.dump(0))};
  }

  /// Returns the output folder.
  Path train(const std::string& name, const Json& keys, const Words& more = {}) {
    last = run_ok(job({"train"}, keys) + Words{"output_dir=" + (folder / name).string()} + more);
    return folder / name;
  }

  [[nodiscard]] std::vector<Json> rows(const Json& keys) const {
    return run_ok(job({"inspect", "train"}, keys) + Words{"--json"}).lines();
  }

  TempFolder folder;
  Path model = golden_path("factory/model");
  Path data = golden_path("factory/data");
  Outcome last;
};

}  // namespace burnish::testing
