#include "train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

/// lr_scheduler_kwargs, whose keys must all be used.
class Arguments {
 public:
  explicit Arguments(const std::string& text)
      : left_(text.empty() ? Json::object() : parse_json(text, "lr_scheduler_kwargs")) {
    if (!left_.is_object()) {
      throw InputError("lr_scheduler_kwargs is not an object.", R"(Write it like {"min_lr_rate": 0.1}.)");
    }
  }

  double take(const char* key, double fallback, double least = 0) {
    const double value = field(left_, key, fallback);
    if (value < least) {
      throw InputError(fmt::format("lr_scheduler_kwargs has {} {}, but it must be at least {}.", key, value, least),
                       "Correct that value.");
    }
    left_.erase(key);
    return value;
  }

  /// One of the `words`, whose first is the default.
  std::string take_word(const char* key, const std::vector<std::string>& words) {
    std::string word = field(left_, key, words[0]);
    if (std::ranges::count(words, word) == 0) {
      throw InputError(fmt::format("lr_scheduler_kwargs has {} {}.", key, in_quotes(word)),
                       fmt::format("Choose from: {}.", fmt::join(words, ", ")));
    }
    left_.erase(key);
    return word;
  }

  void refuse_rest(const std::string& type) const {
    if (left_.empty()) return;
    throw InputError(fmt::format("lr_scheduler_kwargs has {}, which the {} schedule does not take.",
                                 in_quotes(left_.begin().key()), type),
                     "Remove it, or choose another lr_scheduler_type.");
  }

 private:
  Json left_;
};

double cosine_wave(double turns) { return (1 + std::cos(2 * std::numbers::pi * turns)) / 2; }

/// The way from 0 to 1 of warmup_stable_decay's warm-up and, backwards, of its decay.
double ramp(const std::string& shape, double progress) {
  return shape == "linear" ? progress : shape == "cosine" ? 1 - cosine_wave(progress / 2) : 1 - std::sqrt(1 - progress);
}

std::function<double(double)> stable_then_decay(Arguments& arguments, double length, double floor) {
  const double decay = arguments.take("num_decay_steps", NAN);
  if (std::isnan(decay)) {
    throw InputError("warmup_stable_decay needs num_decay_steps.",
                     R"(Pass --lr_scheduler_kwargs '{"num_decay_steps": 100}'.)");
  }
  const double written = arguments.take("num_stable_steps", NAN);
  const double stable = std::isnan(written) ? length - decay : written;
  const double cycles = arguments.take("num_cycles", 0.5);
  const std::string shape = arguments.take_word("decay_type", {"cosine", "linear", "1-sqrt"});
  return [=](double done) {
    if (done < stable) return 1.0;
    const double progress = (done - stable) / std::max(1.0, decay);
    if (progress >= 1 || decay == 0) return floor;
    return floor + (1 - floor) * (shape == "cosine" ? cosine_wave(cycles * progress) : ramp(shape, 1 - progress));
  };
}

std::function<double(double)> decay_of(const ScheduleOptions& options, Arguments& arguments, double warmup,
                                       double length) {
  const std::string& type = options.type;
  const auto share_of_peak = [&](double rate) { return options.learning_rate > 0 ? rate / options.learning_rate : 0; };
  if (type == "linear") return [=](double done) { return 1 - done / length; };
  if (type == "polynomial") {
    const double floor = share_of_peak(arguments.take("lr_end", 1e-7));
    const double power = arguments.take("power", 1);
    return [=](double done) { return floor + (1 - floor) * std::pow(1 - done / length, power); };
  }
  if (type == "cosine_with_restarts") {
    const double cycles = arguments.take("num_cycles", 1);
    return [=](double done) { return cosine_wave(std::fmod(cycles * (done / length), 1) / 2); };
  }
  if (type.starts_with("cosine")) {
    const double cycles = arguments.take("num_cycles", 0.5);
    double floor = 0;
    if (type == "cosine_with_min_lr") {
      const double rate = arguments.take("min_lr", NAN);
      const double share = arguments.take("min_lr_rate", NAN);
      if (std::isnan(rate) == std::isnan(share)) {
        throw InputError("cosine_with_min_lr needs one of min_lr and min_lr_rate.",
                         R"(Pass --lr_scheduler_kwargs '{"min_lr_rate": 0.1}'.)");
      }
      floor = std::isnan(rate) ? share : share_of_peak(rate);
    }
    return [=](double done) { return floor + (1 - floor) * cosine_wave(cycles * done / length); };
  }
  if (type == "inverse_sqrt") {
    const double timescale = arguments.take("timescale", warmup > 0 ? warmup : 10'000, 1);
    return [=](double done) { return 1 / std::sqrt(1 + done / timescale); };
  }
  return [](double) { return 1.0; };
}

}  // namespace

void ScheduleOptions::declare(OptionTable& table) {
  table.option("learning_rate", learning_rate, "The peak learning rate.").at_least(0);
  table.option("lr_scheduler_type", type, "How the rate falls after the warm-up.")
      .one_of({"linear", "cosine", "cosine_with_restarts", "cosine_with_min_lr", "polynomial", "inverse_sqrt",
               "constant", "constant_with_warmup", "warmup_stable_decay"});
  table.option(
      "lr_scheduler_kwargs", arguments,
      "The schedule's settings, as an object with transformers' keys, such as min_lr_rate or num_decay_steps.");
  table.option("warmup_steps", warmup_steps, "Steps in which the rate rises from 0; below 1, a share of all steps.")
      .at_least(0);
  table.option("warmup_ratio", warmup_ratio, "The warm-up as a share of all steps, unless warmup_steps is set.")
      .at_least(0)
      .at_most(1);
}

Schedule::Schedule(const ScheduleOptions& options, int64_t total_steps) : peak_(options.learning_rate) {
  const auto total = static_cast<double>(total_steps);
  warmup_ = options.warmup_steps > 0 ? static_cast<double>(as_steps(options.warmup_steps, total_steps))
                                     : std::ceil(options.warmup_ratio * total);
  if (options.type == "constant") warmup_ = 0;
  Arguments arguments(options.arguments);
  if (options.type == "warmup_stable_decay") {
    const double floor = arguments.take("min_lr_ratio", 0);
    rise_ = [floor, shape = arguments.take_word("warmup_type", {"linear", "cosine", "1-sqrt"})](double progress) {
      return floor + (1 - floor) * ramp(shape, progress);
    };
    decay_ = stable_then_decay(arguments, total - warmup_, floor);
  } else {
    decay_ = decay_of(options, arguments, warmup_, std::max(1.0, total - warmup_));
  }
  arguments.refuse_rest(options.type);
}

double Schedule::rate(int64_t step) const {
  const auto done = static_cast<double>(step - 1);
  return peak_ * (done < warmup_ ? rise_(done / warmup_) : decay_(done - warmup_));
}

int64_t as_steps(double count_or_share, int64_t total_steps) {
  if (count_or_share >= 1) return static_cast<int64_t>(std::min(count_or_share, 1e18));
  return static_cast<int64_t>(std::ceil(count_or_share * static_cast<double>(total_steps)));
}

}  // namespace burnish
