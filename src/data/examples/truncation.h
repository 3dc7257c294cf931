#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "core/options.h"
#include "data/dataset.h"

namespace burnish {

/// Which part of an example that is too long is kept.
enum class Truncation {
  keep_start,
  keep_end,
  /// LLaMA-Factory's rule: turn by turn, a prompt and its answer share the room that is left, and each keeps its start.
  balanced,
  /// None: the whole row is left out.
  drop,
};

void declare_truncation_mode(OptionTable& table, Truncation& mode, std::initializer_list<Truncation> allowed);

/// How long the examples of a data set may be.
struct LengthLimits {
  std::optional<int64_t> max_length;
  Truncation mode = Truncation::keep_start;
  /// Only the last answer stays a target, and a balanced cut starts from that turn.
  bool masks_history = false;
  /// Every token that is left becomes a target.
  bool trains_on_prompts = false;
  /// A prompt, which is all before the first target, keeps this many of its last tokens.
  std::optional<int64_t> max_prompt_length;
  /// What follows the prompt keeps this many of its first tokens.
  std::optional<int64_t> max_completion_length;
  /// Examples longer than `max_length` stay whole, since packing will split them.
  bool will_be_split = false;
  /// They are noted as dropped all the same, and are the caller's to drop.
  bool keeps_rows_without_target = false;
  /// What `max_length` takes off the end of an example goes into its `cut_off`.
  bool keeps_cut_off = false;
  /// Only the assistant's turns are targets, which is then the likely reason why a row has none.
  bool assistant_only_loss = false;
};

/// Cuts each example to the limits, `max_length` last, and notes what that did. A row in which an example ends up with
/// no target is dropped. Throws InputError when that is every row.
void truncate(Dataset& dataset, const LengthLimits& limits, std::span<const TokenId> stop_tokens);

}  // namespace burnish
