#include "sampler/sampler_memory.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "sampler/scheduler.h"

namespace burnish {
namespace {

/// Prompts start while the other sequences decode.
BatchShape largest_pass(Examples prompts, const Sampling& sampling, double running, double pass_tokens) {
  double all = 0;
  double longest = 0;
  for (const Example* prompt : prompts) {
    all += static_cast<double>(prompt->total_length());
    longest = std::max(longest, static_cast<double>(prompt->total_length()));
  }
  const double starting = std::max(longest, std::min(all, pass_tokens));
  const bool encodes = !prompts.empty() && !prompts[0]->source.empty();
  const double whole = longest + static_cast<double>(std::min(sampling.max_new_tokens,
                                                              sampling.max_length.value_or(sampling.max_new_tokens)));
  return {.tokens = running + (encodes ? 0 : starting),
          .source = encodes ? starting : 0,
          .scored = running,
          .keys = running * whole / 2,
          .longest = longest};
}

}  // namespace

int64_t most_new_tokens(const Example& prompt, const Sampling& sampling, std::optional<int64_t> position_limit) {
  constexpr int64_t endless = std::numeric_limits<int32_t>::max();
  // The last token is only written, and so takes no position.
  const int64_t longest = std::min(sampling.max_length.value_or(endless), position_limit.value_or(endless) + 1);
  return std::clamp<int64_t>(longest - prompt.length(), 1, sampling.max_new_tokens);
}

SamplerMemory::SamplerMemory(const StageCost& stage, Examples prompts, size_t samples, const Sampling& sampling,
                             std::optional<int64_t> position_limit, const SamplerLimits& limits)
    : running(std::max<int64_t>(sampling.most_running >> limits.halvings, 1)),
      pass_tokens(std::max<int64_t>(limits.pass_tokens >> limits.halvings, 1)) {
  const Group& replicas = stage.placement().ranks.replicas;
  const auto first_of = [&](size_t replica) {
    return first_completion_of(replica, replicas.size(), prompts.size() * samples);
  };
  const auto at_once = static_cast<double>(std::min<size_t>(running, first_of(1)));
  const BatchShape pass = largest_pass(prompts, sampling, at_once, static_cast<double>(pass_tokens));
  const auto free_bytes = static_cast<double>(limits.free_bytes >> limits.halvings);

  std::vector<int64_t> needs;
  int64_t all_pages = 0;
  for (size_t i = first_of(replicas.rank()); i < first_of(replicas.rank() + 1); ++i) {
    const Example& prompt = *prompts[i / samples];
    const int64_t prefix = pages_for(prompt.source.empty() ? prompt.length() - 1 : std::ssize(prompt.source));
    const int64_t own = pages_for(most_new_tokens(prompt, sampling, position_limit));
    all_pages += own + (needs.empty() || i % samples == 0 ? prefix : 0);
    needs.push_back(prefix + own + 1);
  }
  std::ranges::sort(needs, std::greater());
  const int64_t least_pages = needs.empty() ? 0 : needs[0];
  useful_pages = std::max(
      least_pages,
      std::min(all_pages + 1, std::reduce(needs.begin(), needs.begin() + std::min(std::ssize(needs), running))));

  // Gathered weights may take half of what the passes leave, and the cache has the rest.
  memory = stage.decoding(pass, /*leases=*/false);
  gathers = sampling.gathers && 2 * stage.gathered_bytes() <= free_bytes - memory.device.total();
  if (gathers) {
    memory.device.buffers += stage.gathered_bytes();
  } else {
    memory = stage.decoding(pass, /*leases=*/true);
  }
  const double page_bytes = page_rows * stage.cached_bytes_per_token();
  const double cache_bytes = sampling.cache_bytes ? static_cast<double>(*sampling.cache_bytes >> limits.halvings)
                                                  : free_bytes - memory.device.total();
  pages = page_bytes == 0 ? useful_pages
                          : std::clamp(static_cast<int64_t>(cache_bytes / page_bytes), least_pages, useful_pages);
  memory.device.kv_cache = static_cast<double>(pages) * page_bytes;
}

}  // namespace burnish
