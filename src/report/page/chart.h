#pragma once

#include "report/page/run.h"

namespace burnish {

struct Curve {
  const ShownRun* run;
  /// Not empty.
  const std::vector<Point>* points;
  bool is_evaluation = false;
};

/// An SVG of the curves over steps. A long one is drawn as its means, in a band from its least to its greatest values.
Html chart(const std::string& title, const std::vector<Curve>& curves, double width, double height);

}  // namespace burnish
