#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/formats/json.h"
#include "report/page/html.h"

namespace burnish {

struct Point {
  double step = 0;
  double value = 0;
};

/// What a page shows of one output folder. Only metrics.jsonl must be there.
struct ShownRun {
  /// `number` counts the page's runs from 0.
  ShownRun(const Path& output, size_t number);

  /// Its name, after a dot of its colour.
  [[nodiscard]] Html label() const;
  /// The metric that tells best how it goes.
  [[nodiscard]] std::string headline() const;

  Path folder;
  std::string name;
  std::string colour;
  /// run.json, or an empty object.
  Json record;
  int64_t last_step = 0;
  /// The finite values of each metric.
  std::map<std::string, std::vector<Point>> curves;
  /// A few lines of completions.jsonl from each of a few steps, the first and the last among them.
  std::map<int64_t, std::vector<Json>> samples;
};

/// A text as it is, and any other value as JSON.
std::string text_of(const Json& value);

/// About four digits: "0.6931", "2e-05", "1,250,000".
std::string short_number(double value);

}  // namespace burnish
