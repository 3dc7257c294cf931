#include "engine/placement_options.h"

#include <algorithm>
#include <cmath>
#include <regex>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/memory.h"
#include "core/strings.h"

namespace burnish {
namespace {

void declare_switch(OptionTable& table, std::string name, std::optional<bool>& field, std::string help) {
  table.choice(std::move(name), field, {{"auto", std::nullopt}, {"true", true}, {"false", false}}, std::move(help))
      .or_bare();
}

/// Networks are sold in bits and links in bytes, so a bare number would be a guess.
void read_speed(const Option& option, const Setting& setting, std::optional<double>& rate) {
  static const std::regex pattern(R"((\d{1,9}(?:\.\d+)?) ?([kKmMgGtT])(i?)(B|b|bit)(?:/s|ps)?)");
  std::string text;
  option_values::read(option, setting, text);
  rate.reset();
  if (std::smatch match; std::regex_match(text, match, pattern)) {
    const size_t power = 1 + std::string_view("kmgt").find(lower_case(match.str(2)));
    rate = std::stod(match[1]) * std::pow(match[3] == "i" ? 1024 : 1000, power) / (match[4] == "B" ? 1 : 8);
  }
  if (rate > 0 || text == "auto") return;
  throw InputError(fmt::format("{} is {}, but must be a speed.", option.name, in_quotes(text)),
                   "Write it in bits or in bytes, as 400Gb/s or 50GB/s.");
}

}  // namespace

std::vector<int> divisors_of(int count, int64_t most) {
  std::vector<int> divisors = {1};
  for (int size = 2; size <= count && size <= most; ++size) {
    if (count % size == 0) divisors.push_back(size);
  }
  return divisors;
}

void PlacementOptions::declare(OptionTable& table, bool trains) {
  table.choice("zero_stage", zero_stage, {{"auto", std::nullopt}, {"0", 0}, {"1", 1}, {"2", 2}, {"3", 3}},
               "What the ranks of a stage divide among them: from 1 the optimizer's state, from 2 the gradients, at 3 "
               "the weights. "
               "auto is the fastest that fits.");
  declare_switch(table, "offload_params", offload_params,
                 "Keep the weights on the host, and copy each block's to the device while it runs.");
  if (trains) {
    declare_switch(table, "offload_optimizer", offload_optimizer,
                   "Keep the gradients and the optimizer's state on the host, and update there.");
  }
  table.option("pipeline_stages", pipeline_stages, "Split the layers among this many ranks; the rest are replicas.")
      .at_least(1)
      .at_most(1 << 20);
  if (trains) {
    table
        .option("context_parallel_size", context_parallel_size,
                "Divide each row's tokens among this many ranks, which then count as one replica. auto is the fastest "
                "that fits, and leaves the global batch as it is without this option.")
        .or_auto()
        .at_least(1)
        .at_most(1 << 20);
    std::string unset = "auto";
    table.option("interconnect", unset, "What a machine can send to the others, such as 400Gb/s. auto is 100Gb/s.")
        .assign = [this](const Option& self, const Setting& setting) { read_speed(self, setting, interconnect); };
  }
  table
      .option(
          "expert_parallel_size", expert_parallel_size,
          "Divide each layer's experts among this many ranks, and send tokens to them. auto is the fastest that fits.")
      .or_auto()
      .at_least(1)
      .at_most(1 << 20);
  table.option("device_map", device_map, "auto makes a pipeline stage of each rank, but no more stages than layers.")
      .one_of({"auto", "cpu"});
  declare_bytes(table, "device_memory", device_memory, "What a rank may use of its device, such as 40GiB.");
  declare_bytes(table, "host_memory", host_memory, "What the ranks of a machine may use together, such as 200GiB.");
}

int PlacementOptions::stages(int ranks, int64_t layers) const {
  if (!pipeline_stages) {
    int count = device_map == "auto" ? static_cast<int>(std::clamp<int64_t>(layers, 1, ranks)) : 1;
    while (ranks % count != 0) --count;
    return count;
  }
  if (ranks % *pipeline_stages != 0) {
    throw InputError(
        fmt::format("pipeline_stages is {}, but the job has {}.", *pipeline_stages, counted(ranks, "rank")),
        fmt::format("Pass --num_processes {}, or a multiple of that.", *pipeline_stages));
  }
  // The embedding and the head may each have a stage of their own.
  if (*pipeline_stages > layers + 2) {
    throw InputError(fmt::format("pipeline_stages is {}, but the model has only {}, its embedding and its head.",
                                 *pipeline_stages, counted(layers, "layer")),
                     "Use fewer stages, or --device_map auto.");
  }
  return static_cast<int>(*pipeline_stages);
}

Mesh PlacementOptions::named_mesh(int ranks, int stage_count) const {
  const int peers = ranks / stage_count;
  const auto checked = [&](const char* name, int64_t size) {
    if (peers % size == 0) return static_cast<int>(size);
    throw InputError(fmt::format("{} is {}, but must divide the {} of {}.", name, size, counted(peers, "rank"),
                                 stage_count > 1 ? "a pipeline stage" : "the job"),
                     fmt::format("Make it one of {}, or make --num_processes a multiple of {}.",
                                 fmt::join(divisors_of(peers, peers), ", "), size * stage_count));
  };
  return {checked("context_parallel_size", context_parallel_size.value_or(1)),
          checked("expert_parallel_size", expert_parallel_size.value_or(1))};
}

}  // namespace burnish
