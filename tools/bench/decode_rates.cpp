// Times the sampler as llama-batched-bench times llama.cpp: some prompts of random tokens, and then a step for each new
// token. Prints the seconds of the two, each the least of some rounds.
//
// Arguments: the model's folder, the rounds, the sequences, the tokens of a prompt, the new tokens, the bits of a
// weight.

#include <chrono>
#include <iostream>

#include "sampler/rollouts.h"

namespace burnish {
namespace {

Json rates(std::span<char*> words) {
  const auto number = [&](size_t i) { return std::stoll(words[i]); };
  prepare_process();
  const RuntimeOptions runtime{.device_name = "cpu",
                               .quantization = {.four_bits = number(5) == 4, .eight_bits = number(5) == 8}};
  Policy policy(ModelSpec({.base = words[0]}, nullptr), runtime, {}, RandomKey(0));
  std::vector<Example> prompts(number(2));
  for (size_t i = 0; i < prompts.size(); ++i) {
    for (int64_t j = 0; j < number(3); ++j)
      prompts[i].tokens.push_back(static_cast<TokenId>(RandomKey(i).bits(j) % policy.config().vocabulary));
  }

  const auto seconds_for = [&](int64_t new_tokens) {
    const auto start = std::chrono::steady_clock::now();
    complete(policy, pointers_to(prompts), {.max_new_tokens = new_tokens}, RandomKey(0));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  double first = INFINITY;
  double all = INFINITY;
  for (int64_t round = 0; round < number(1); ++round) {
    // The first token comes from the prompt's own pass.
    first = std::min(first, seconds_for(1));
    all = std::min(all, seconds_for(1 + number(4)));
  }
  return {{"prompts", first}, {"decode", all - first}, {"tokens", number(2) * (number(3) + number(4))}};
}

}  // namespace
}  // namespace burnish

int main(int count, char** words) try {
  if (count != 7) throw std::invalid_argument("decode_rates takes six arguments");
  std::cout << burnish::rates({words + 1, words + count}) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
