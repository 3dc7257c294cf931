#include "sampler/sampler_memory.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace burnish {
namespace {

constexpr int64_t usual_running = 64;
constexpr int64_t most_on_a_gpu = 1024;

/// Prompts start while the other sequences decode.
BatchShape largest_pass(Examples prompts, const Sampling& sampling, double running, const Scheduler::Limits& limits) {
  int64_t tokens = 0, side = 0, longest = 0, longest_side = 0;
  for (const Example* prompt : prompts) {
    tokens += prompt->length() - 1;
    side += prompt->side_input.rows();
    longest = std::max(longest, prompt->total_length());
    longest_side = std::max(longest_side, prompt->side_input.rows());
  }
  const int64_t drawn = std::min(sampling.max_new_tokens, sampling.max_length.value_or(sampling.max_new_tokens));
  return {.tokens = running + static_cast<double>(std::min(tokens, limits.chunk())),
          .side = static_cast<double>(std::max(longest_side, std::min(side, limits.new_tokens))),
          .scored = running,
          .keys = running * static_cast<double>(longest + drawn) / 2,
          .longest = static_cast<double>(longest)};
}

/// A completion that a replica draws.
struct Request {
  const Example* prompt;
  int64_t most_tokens;
  /// Whether the one before it has the same prompt.
  bool follows;
};

/// The pages of a pool that the longest sequence needs, and those that would hold none back.
std::pair<int64_t, int64_t> least_and_useful(const Pool& pool, std::span<const Request> requests,
                                             const Scheduler::Limits& limits, bool has_turns) {
  std::vector<int64_t> needs;
  const int64_t spare = pool.kind.is_recurrent ? 0 : 1;
  int64_t least = 0;
  int64_t all = 0;
  // What a window's pool holds of a prompt only while that runs.
  int64_t passing = 0;
  for (const auto& [prompt, most_tokens, follows] : requests) {
    const bool is_side = pool.kind.of_side_input;
    const int64_t shared = is_side ? prompt->side_input.rows() : prompt->length() - 1;
    const int64_t own = is_side ? 0 : most_tokens;
    all += pool.most_held(own) + (follows ? 0 : pool.most_held(shared));
    needs.push_back(pool.most_held(shared) + pool.most_held(own) + spare);
    least = std::max(least, pool.most_held(shared, limits.chunk()) + pool.most_held(own, limits.chunk()) + spare);
    if (has_turns && !is_side) {
      const int64_t each = pool.most_held(shared + own, limits.chunk());
      const int64_t any_split = pool.kind.is_recurrent ? 2 : std::min(2 * each, pages_for(shared + own) + 1);
      least = std::max(least, any_split + spare);
    }
    if (pool.most_held(shared) < pool.most_held(shared, limits.chunk())) passing = pages_for(limits.chunk());
  }
  std::ranges::sort(needs, std::greater());
  // Between its turns, a sequence keeps its pages without running.
  if (!has_turns) needs.resize(std::min(std::ssize(needs), limits.running));
  return {least, std::max(least, std::min(all + spare, std::reduce(needs.begin(), needs.end())) + passing)};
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
    : schedule{.new_tokens = std::max<int64_t>(limits.pass_tokens >> limits.halvings, 1)} {
  const Group& replicas = stage.placement().ranks.peers;
  const auto first_of = [&](size_t replica) {
    return first_completion_of(replica, replicas.size(), prompts.size() * samples);
  };
  const auto free_bytes = static_cast<double>(limits.free_bytes >> limits.halvings);
  const auto pass_with = [&](int64_t running) {
    return largest_pass(prompts, sampling, static_cast<double>(std::min<size_t>(running, first_of(1))), schedule);
  };
  int64_t running = sampling.most_running.value_or(usual_running);
  // A GPU's step takes hardly longer with more sequences. Its passes may take a quarter of the memory.
  while (!sampling.most_running && !stage.model().device.is_cpu() && std::cmp_less(running, first_of(1)) &&
         running < most_on_a_gpu && 4 * stage.decoding(pass_with(2 * running), false).device.total() <= free_bytes)
    running *= 2;
  schedule.running = std::max<int64_t>(running >> limits.halvings, 1);
  const BatchShape pass = pass_with(schedule.running);

  // Gathered weights may take half of what the passes leave, and the cache has the rest.
  memory = stage.decoding(pass, /*leases=*/false);
  gathers = sampling.gathers && 2 * stage.gathered_bytes() <= free_bytes - memory.device.total();
  const double folded = stage.folded_bytes();
  folds = gathers && folded > 0 && 2 * (stage.gathered_bytes() + folded) <= free_bytes - memory.device.total();
  if (gathers) {
    memory.device.buffers += stage.gathered_bytes() + (folds ? folded : 0);
  } else {
    memory = stage.decoding(pass, /*leases=*/true);
  }
  const double cache_bytes = sampling.cache_bytes ? static_cast<double>(*sampling.cache_bytes >> limits.halvings)
                                                  : free_bytes - memory.device.total();

  std::vector<Request> requests;
  for (size_t i = first_of(replicas.rank()); i < first_of(replicas.rank() + 1); ++i) {
    const Example* prompt = prompts[i / samples];
    requests.push_back(
        {prompt, most_new_tokens(*prompt, sampling, position_limit), !requests.empty() && i % samples > 0});
  }
  const auto bytes_of = [&](KvKind kind, int64_t pages) {
    return static_cast<double>(Pool{kind, pages}.rows()) * stage.cached_bytes_per_row(kind);
  };
  std::vector<int64_t> useful_pages;
  double least_bytes = 0;
  double useful_bytes = 0;
  for (const KvKind kind : stage.model().kv_kinds) {
    const auto [least, useful] = least_and_useful({kind}, requests, schedule, sampling.has_turns);
    schedule.pools.push_back({kind, least});
    useful_pages.push_back(useful);
    least_bytes += bytes_of(kind, least);
    useful_bytes += bytes_of(kind, useful);
  }
  // Each pool goes the same part of the way from its least to its useful size.
  const double part =
      useful_bytes > least_bytes ? std::clamp((cache_bytes - least_bytes) / (useful_bytes - least_bytes), 0.0, 1.0) : 1;
  for (size_t i = 0; i < useful_pages.size(); ++i) {
    Pool& pool = schedule.pools[i];
    pool.pages += static_cast<int64_t>(part * static_cast<double>(useful_pages[i] - pool.pages));
    memory.device.kv_cache += bytes_of(pool.kind, pool.pages);
  }
  if (part < 1) useful_share = memory.device.kv_cache / useful_bytes;
}

}  // namespace burnish
