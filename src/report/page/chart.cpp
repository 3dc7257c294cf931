#include "report/page/chart.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>

namespace burnish {
namespace {

/// Keeps differences of values finite.
constexpr double largest = 1e150;

struct Axis {
  double low = largest;
  double high = -largest;
  /// Where those two are in the picture.
  double from = 0;
  double to = 0;

  void cover(double value) {
    low = std::min(low, std::max(value, -largest));
    high = std::max(high, std::min(value, largest));
  }

  /// Adds a margin, and gives a flat curve some room.
  void widen(double share, double least) {
    const double size = std::max(std::abs(low), std::abs(high));
    const double margin = high - low > std::max(1e-9 * size, 1 / largest) ? share * (high - low)
                          : size > 1 / largest                            ? std::max(0.1 * size, least)
                                                                          : 1;
    low -= margin;
    high += margin;
  }

  [[nodiscard]] double at(double value) const {
    return from + (std::clamp(value, low, high) - low) / (high - low) * (to - from);
  }

  /// The least of 1, 2 or 5 times a power of ten that makes at most this many intervals.
  [[nodiscard]] double stride(double count) const {
    const double least = (high - low) / count;
    const double power = std::pow(10, std::floor(std::log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
  }

  [[nodiscard]] std::vector<double> ticks(double apart) const {
    std::vector<double> all;
    for (int64_t i = std::llround(std::ceil(low / apart)); static_cast<double>(i) * apart <= high; ++i)
      all.push_back(static_cast<double>(i) * apart);
    return all;
  }
};

/// "0.25", "40k", "1.5M".
std::string tick_text(double value) {
  const double size = std::abs(value);
  if (size >= 1e4 && size < 1e6) return fmt::format("{:.6g}k", value / 1e3);
  if (size >= 1e6 && size < 1e9) return fmt::format("{:.6g}M", value / 1e6);
  if (size >= 1e9 && size < 1e12) return fmt::format("{:.6g}B", value / 1e9);
  return size > 0 && size < 1e-3 ? fmt::format("{:.1e}", value) : fmt::format("{:.6g}", value);
}

/// The points that fall on about the same place.
struct Bucket {
  double step = 0;
  double mean = 0;
  double least = largest;
  double greatest = -largest;
};

std::vector<Bucket> buckets_of(const std::vector<Point>& points, size_t most) {
  std::vector<Bucket> buckets(std::min(points.size(), most));
  for (size_t i = 0; i < buckets.size(); ++i) {
    const size_t first = i * points.size() / buckets.size();
    const size_t count = (i + 1) * points.size() / buckets.size() - first;
    Bucket& bucket = buckets[i];
    for (const auto& [step, value] : std::span(points).subspan(first, count)) {
      bucket.step += step / static_cast<double>(count);
      bucket.mean += value / static_cast<double>(count);
      bucket.least = std::min(bucket.least, value);
      bucket.greatest = std::max(bucket.greatest, value);
    }
  }
  return buckets;
}

Html draw(const Curve& curve, const Axis& x, const Axis& y) {
  constexpr size_t most_dots = 40;
  const std::vector<Bucket> buckets = buckets_of(*curve.points, static_cast<size_t>((x.to - x.from) / 2));
  const std::string& colour = curve.run->colour;
  const auto place = [&](double step, double value) { return fmt::format("{:.1f},{:.1f} ", x.at(step), y.at(value)); };
  Html drawing;
  if (buckets.size() < curve.points->size()) {
    std::string outline;
    for (const Bucket& bucket : buckets) outline += place(bucket.step, bucket.greatest);
    for (const Bucket& bucket : std::views::reverse(buckets)) outline += place(bucket.step, bucket.least);
    drawing += Html(R"(<polygon fill="{0}" stroke="{0}" points="{1}"/>)", colour, outline);
  }
  std::string line;
  for (const Bucket& bucket : buckets) line += place(bucket.step, bucket.mean);
  drawing +=
      Html(R"(<polyline class="{}" stroke="{}" points="{}"/>)", curve.is_evaluation ? "eval" : "train", colour, line);
  if (buckets.size() > (curve.is_evaluation ? most_dots : 1)) return drawing;
  for (const Bucket& bucket : buckets) {
    drawing += Html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" stroke="{}"><title>step {}: {}</title></circle>)",
                    x.at(bucket.step), y.at(bucket.mean), colour, short_number(bucket.step), short_number(bucket.mean));
  }
  return drawing;
}

}  // namespace

Html chart(const std::string& title, const std::vector<Curve>& curves, double width, double height) {
  Axis x{.from = 52, .to = width - 16};
  Axis y{.from = height - 22, .to = 6};
  for (const Curve& curve : curves) {
    for (const auto& [step, value] : *curve.points) {
      x.cover(step);
      y.cover(value);
    }
  }
  x.widen(0, 1);
  y.widen(0.05, 0);
  Html body;
  for (const double tick : y.ticks(y.stride(height / 32))) {
    body += Html(R"(<path d="M{0},{1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4}</text>)", x.from,
                 y.at(tick), x.to, x.from - 6, tick_text(tick));
  }
  for (const double tick : x.ticks(std::max(x.stride(width / 60), 1.0))) {
    body += Html(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x.at(tick), height - 5, tick_text(tick));
  }
  for (const Curve& curve : curves) body += draw(curve, x, y);
  return Html(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{} by step">{}</svg>)", width, height, title, body);
}

}  // namespace burnish
