#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "io/formats/json.h"

namespace burnish::testing {

/// As much of MLflow's tracking server as a sink uses, with its limits, on loopback.
class MlflowServer {
 public:
  MlflowServer();
  ~MlflowServer();

  [[nodiscard]] std::string address() const;
  /// Each has "info", and "data" with every point of its metrics.
  [[nodiscard]] std::vector<Json> runs() const;
  [[nodiscard]] std::string last_authorization() const;

  /// So many requests are answered with `fault`.
  std::atomic<int> faults = 0;
  std::atomic<int> fault = 503;
  std::atomic<bool> hangs = false;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace burnish::testing
