#include "train/planning/plan_view.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/memory.h"
#include "core/strings.h"

namespace burnish {
namespace {

struct Part {
  const char* key;
  const char* words;
  double Parts::* bytes;
};

constexpr std::array<Part, 6> parts = {{{"weights", "weights", &Parts::weights},
                                        {"gradients", "gradients", &Parts::gradients},
                                        {"optimizer", "optimizer", &Parts::optimizer},
                                        {"activations", "activations", &Parts::activations},
                                        {"kv_cache", "KV cache", &Parts::kv_cache},
                                        {"buffers", "buffers", &Parts::buffers}}};

std::string size_of(double bytes) { return byte_size(std::llround(bytes)); }

std::string duration_of(double seconds) {
  if (seconds < 100) return fmt::format("{:.2g} s", std::min(seconds, 99.0));
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  const double hours = seconds / 3600;
  return hours < 10 ? fmt::format("{:.1f} h", hours) : fmt::format("{} h", with_commas(std::llround(hours)));
}

std::string listed(const Parts& memory) {
  std::vector<std::string> words;
  for (const Part& part : parts) {
    if (memory.*part.bytes > 0) words.push_back(fmt::format("{} {}", part.words, size_of(memory.*part.bytes)));
  }
  return fmt::to_string(fmt::join(words, ", "));
}

/// Whole bytes, and their sum.
std::pair<Json, int64_t> json_of(const Parts& memory) {
  std::pair<Json, int64_t> result = {Json::object(), 0};
  for (const Part& part : parts) {
    result.first[part.key] = std::llround(memory.*part.bytes);
    result.second += std::llround(memory.*part.bytes);
  }
  return result;
}

/// Of cpu and sim, with the device's tensors.
Parts in_host_memory(const Forecast::Stage& stage, at::Device device) {
  if (device.is_cuda()) return stage.memory.host;
  Parts all = stage.memory.device;
  all += stage.memory.host;
  // The two may not be at their fullest together.
  all.buffers += stage.resident - all.total();
  return all;
}

const Forecast::Stage& fullest_device(const Forecast& forecast) {
  return *std::ranges::max_element(forecast.stages, {},
                                   [](const Forecast::Stage& stage) { return stage.memory.device.total(); });
}

const Forecast::Stage& fullest_host(const Forecast& forecast) {
  return *std::ranges::max_element(forecast.stages, {}, &Forecast::Stage::resident);
}

std::string layout_of(const Plan& plan) {
  const size_t layers = plan.forecast.recomputed_layers;
  return fmt::format("Layout: {}.\nMicro-batches have up to {}{}, with {} recomputed.", plan.describe(),
                     counted(*plan.engine.micro_batch_tokens, "token"),
                     plan.placement.ranks.context.size() > 1 ? " for each rank, or one longer row" : "",
                     layers == 0 ? "no layer" : counted(static_cast<int64_t>(layers), "layer"));
}

std::string table_of(const Plan& plan, const Budget& budget) {
  const at::Device device = plan.placement.device;
  const int peers = plan.placement.ranks.peers.size();
  std::string text = fmt::format("{:<20}", "");
  for (const Part& part : parts) text += fmt::format("{:>12}", part.words);
  text += fmt::format("{:>12}{:>12}\n", "peak", "budget");
  for (int index = 0; const Forecast::Stage& stage : plan.forecast.stages) {
    const int first = peers * index++;
    const std::string ranks =
        peers == 1 ? fmt::format("rank {}", first) : fmt::format("ranks {}-{}", first, first + peers - 1);
    const auto add_line = [&](const char* where, const Parts& memory, double limit) {
      text += fmt::format("{:<20}", fmt::format("{}, {}", ranks, where));
      for (const Part& part : parts)
        text += fmt::format("{:>12}", memory.*part.bytes > 0 ? size_of(memory.*part.bytes) : "-");
      text += fmt::format("{:>12}{:>12}\n", size_of(memory.total()), size_of(limit));
    };
    if (!device.is_cpu() || budget.device < budget.host) add_line("device", stage.memory.device, budget.device);
    add_line("host", in_host_memory(stage, device), budget.host);
  }
  return text;
}

std::vector<std::string> advice_lines(const PlanView& view) {
  std::vector<std::string> lines;
  if (view.plan.forecast.fits()) return view.fits_disk() ? lines : std::vector{view.disk->remedy()};
  for (const Remedy& remedy : view.remedies) {
    lines.push_back(fmt::format("{} ({}{}{})", remedy.options,
                                remedy.changes_result ? "changes the result" : "the same result",
                                remedy.remark.empty() ? "" : ", ", remedy.remark));
  }
  const Budget& budget = view.cluster.budget;
  const double device = fullest_device(view.plan.forecast).memory.device.total();
  const double host = fullest_host(view.plan.forecast).resident;
  std::vector<std::string> more;
  if (device > budget.device && budget.device != budget.host)
    more.push_back(fmt::format("{} of device_memory", size_of(device)));
  if (host > budget.host) more.push_back(fmt::format("{} of host_memory", size_of(host)));
  lines.push_back(fmt::format("more memory: {} for each rank", fmt::join(more, " and ")));
  return lines;
}

}  // namespace

std::optional<double> PlanView::total_seconds() const {
  if (!profile.steps) return std::nullopt;
  return static_cast<double>(*profile.steps) * plan.forecast.step_seconds + plan.forecast.other_seconds;
}

std::string PlanView::layout_text() const {
  const Forecast::Stage& host = fullest_host(plan.forecast);
  const at::Device device = plan.placement.device;
  const std::string in_host = fmt::format("{} of {}", size_of(host.resident), size_of(cluster.budget.host));
  if (device.is_cpu())
    return fmt::format("{}\nA rank will take {}: {}.", layout_of(plan), in_host, listed(in_host_memory(host, device)));
  const Parts& memory = fullest_device(plan.forecast).memory.device;
  return fmt::format("{}\nA rank will take {} on the host, and {} of {} on its device: {}.", layout_of(plan), in_host,
                     size_of(memory.total()), size_of(cluster.budget.device), listed(memory));
}

std::string PlanView::time_text() const {
  const std::optional<double> total = total_seconds();
  const double step = plan.forecast.step_seconds;
  if (step == 0) return fmt::format("It should take about {}.", duration_of(total.value_or(0)));
  if (!total) return fmt::format("A step should take about {}.", duration_of(step));
  return fmt::format("A step should take about {}, and the job about {} for {}.", duration_of(step),
                     duration_of(*total), counted(*profile.steps, "step"));
}

std::string PlanView::shortfall() const {
  const Budget& budget = cluster.budget;
  const Parts& device = fullest_device(plan.forecast).memory.device;
  const bool on_device = plan.forecast.device_share > plan.forecast.host_share;
  const Parts memory = on_device ? device : in_host_memory(fullest_host(plan.forecast), plan.placement.device);
  const bool is_given = (on_device ? profile.placement.device_memory : profile.placement.host_memory).has_value();
  return fmt::format("{}{} gives a rank {}, but at best it needs {}: {} ({}).", is_given ? "" : "The free ",
                     on_device ? "device_memory" : "host_memory", size_of(on_device ? budget.device : budget.host),
                     size_of(memory.total()), listed(memory), plan.describe());
}

std::string PlanView::advice_text() const {
  return fmt::format("Any one of these would do:\n  {}", fmt::join(advice_lines(*this), "\n  "));
}

std::string PlanView::full_text() const {
  const std::string verdict = !plan.forecast.fits() ? fmt::format("It does not fit. {}\n{}", shortfall(), advice_text())
                              : fits_disk()         ? "It fits."
                                                    : "It does not fit on the disk. " + disk->remedy();
  return fmt::format("{}\n\n{}\n{}\n{}\n{}\n\n{}", layout_of(plan), table_of(plan, cluster.budget), verdict,
                     time_text(), disk.value().text(), fmt::join(assumptions, "\n"));
}

Json PlanView::json() const {
  const Placement& placement = plan.placement;
  Json ranks = Json::array();
  for (const Forecast::Stage& stage : plan.forecast.stages) {
    const auto [device_parts, device_bytes] = json_of(stage.memory.device);
    const auto [host_parts, host_bytes] = json_of(in_host_memory(stage, placement.device));
    const Json rank = {{"device_bytes", device_bytes},
                       {"host_bytes", host_bytes},
                       {"parts", device_parts},
                       {"host_parts", host_parts}};
    ranks.insert(ranks.end(), placement.ranks.peers.size(), rank);
  }
  const std::optional<double> total = total_seconds();
  return {{"fits", plan.forecast.fits() && fits_disk()},
          {"advice", advice_lines(*this)},
          {"step_seconds", plan.forecast.step_seconds},
          {"total_seconds", total ? Json(*total) : Json()},
          {"steps", profile.steps ? Json(*profile.steps) : Json()},
          {"layout",
           {{"zero_stage", placement.zero_stage},
            {"pipeline_stages", placement.ranks.stages.size()},
            {"context_parallel_size", placement.ranks.context.size()},
            {"expert_parallel_size", placement.ranks.experts.size()},
            {"offload_params", placement.offload_params},
            {"offload_optimizer", placement.offload_optimizer},
            {"activation_offloading", plan.engine.offloads() && !placement.device.is_cpu()},
            {"micro_batch_tokens", *plan.engine.micro_batch_tokens},
            {"recomputed_layers", plan.forecast.recomputed_layers}}},
          {"device_budget", std::llround(cluster.budget.device)},
          {"host_budget", std::llround(cluster.budget.host)},
          {"disk", disk ? disk->json() : Json()},
          {"ranks", ranks},
          {"assumptions", assumptions}};
}

std::vector<std::string> assumptions_of(const Job& job, const Cluster& cluster) {
  std::vector<std::string> all = {
      fmt::format("The time is {} It leaves out loading and saving.", cluster.hardware.origin)};
  const PlanAssumptions& assumed = *job.assumed;
  if (assumed.gpu && !job.options.placement.host_memory) {
    all.push_back(fmt::format("The host is taken to have {} for each GPU; --host_memory says otherwise.",
                              byte_size(assumed_host_bytes)));
  }
  const Dataset& rows = job.data.train;
  if (!assumed.has_rows) {
    const Example example = rows.rows[0][0];
    all.push_back(fmt::format(
        "Without data, each {} is taken to have {}.{}", job.is_online ? "prompt" : "row",
        counted(std::max(example.length(), example.side_input.rows()), "token"),
        job.options.steps.max_steps > 0 ? "" : " Name the data or --max_steps for the time of the whole job."));
  } else if (rows.thinning > 1) {
    all.push_back(fmt::format("The lengths are those of {}, spread evenly through the file, with its longest line.",
                              counted(std::ssize(rows.rows), "row")));
  }
  if (job.is_online)
    all.emplace_back("Every completion is taken to run to its limit, and reward functions to take no time.");
  return all;
}

}  // namespace burnish
