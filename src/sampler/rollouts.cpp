#include "sampler/rollouts.h"

#include <utility>

namespace burnish {
namespace {

/// A dialogue works on a turn while the other rollouts decode, and its answers are taken once three quarters of them
/// wait. That depends on no clock, so the batches, and with them all rounding, are the same however long the work
/// takes.
void converse(Sampler& sampler, size_t rollouts, int replicas, Dialogue& dialogue) {
  // Replicas wait for each other after a step.
  const int64_t rounds = replicas == 1 ? 1 : 8;
  std::vector<size_t> waiting;
  for (size_t decoding = rollouts; decoding > 0;) {
    for (const size_t ticket : sampler.step(rounds)) {
      if (!sampler[ticket].is_done()) continue;
      --decoding;
      dialogue.end_turn(ticket, sampler[ticket].completion) ? waiting.push_back(ticket) : sampler.cancel(ticket);
    }
    if (waiting.empty() || waiting.size() < 3 * decoding) continue;
    std::vector<std::optional<Dialogue::NextTurn>> turns = dialogue.next_turns(waiting);
    for (size_t i = 0; i < waiting.size(); ++i) {
      turns[i] ? sampler.resume(waiting[i], std::move(turns[i]->prompt), turns[i]->most_tokens)
               : sampler.cancel(waiting[i]);
      decoding += turns[i] ? 1 : 0;
    }
    waiting.clear();
  }
}

}  // namespace

std::vector<Completion> complete(Policy& policy, Examples prompts, const Sampling& sampling, RandomKey key,
                                 const SamplerSettings& settings, Dialogue* dialogue) {
  Sampler sampler(policy, prompts, sampling, settings);
  const size_t count = prompts.size() * settings.samples;
  const int replicas = policy.placement().ranks.peers.size();
  for (int replica = 0; replica < replicas; ++replica) {
    for (size_t i = first_completion_of(replica, replicas, count);
         i < first_completion_of(replica + 1, replicas, count); ++i) {
      const size_t prompt = i / settings.samples;
      sampler.submit(*prompts[prompt], sampling, key.with(settings.first_prompt + prompt).with(i % settings.samples),
                     replica);
    }
  }
  std::vector<Completion> completions;
  if (dialogue != nullptr) {
    converse(sampler, count, replicas, *dialogue);
  } else {
    for (const size_t ticket : sampler.step()) completions.push_back(sampler[ticket].completion);
  }
  return completions;
}

}  // namespace burnish
