#include "data/examples/truncation.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "data/examples/packing.h"
#include "data/examples/targets.h"
#include "data/examples/turns.h"
#include "data/readers/origins.h"

namespace burnish {
namespace {

void keep(Example& example, int64_t begin, int64_t length) {
  Example piece = piece_of(example, begin, length);
  example.tokens = std::move(piece.tokens);
  example.is_target = std::move(piece.is_target);
}

/// Those without a target go, unless that is all of them.
void drop_idle_branches(Row& row) {
  const auto is_idle = [](const Example& branch) { return branch.target_count() == 0; };
  if (!std::ranges::all_of(row, is_idle)) std::erase_if(row, is_idle);
  row[0].branches_off = false;
}

/// Cuts rows one by one, and counts what happens to them.
class Truncator {
 public:
  Truncator(const LengthLimits& limits, std::span<const TokenId> stop_tokens)
      : limits_(limits), stop_tokens_(stop_tokens) {}

  /// Returns false for a row that is dropped for its length.
  bool cut(Row& row) {
    const bool is_chat = row.back().branches_off;
    if (is_chat) drop_idle_branches(row);
    const bool had_targets = has_targets(row);
    Losses losses;
    for (Example& example : row) {
      cut_prompt(example, losses);
      cut_completion(example, losses);
      longest_ = std::max(longest_, example.length());
    }
    if (limits_.mode == Truncation::drop && std::ranges::any_of(row, [&](auto& own) { return is_too_long(own); })) {
      dropped_.add(row.front().line);
      return false;
    }
    if (limits_.mode == Truncation::balanced && limits_.max_length) cut_balanced(row, losses);
    for (Example& example : row) {
      if (limits_.masks_history) mask_history(example);
      cut_whole(example, losses);
      cut_source(example, losses);
      if (limits_.trains_on_prompts && has_targets({&example, 1}))
        std::fill(example.is_target.begin() + 1, example.is_target.end(), 1);
    }
    const size_t branches = row.size();
    if (is_chat) drop_idle_branches(row);

    const int64_t line = row.front().line;
    if (!has_targets(row)) {
      (had_targets ? lost_every_target_ : never_had_target_).add(line);
      return true;
    }
    if (row.size() < branches) lost_branch_.add(line);
    if (losses.prompt) short_prompt_.add(line);
    if (losses.completion) short_completion_.add(line);
    if (losses.whole) too_long_.add(line);
    if (losses.stop) lost_stop_.add(line);
    return true;
  }

  void add_notes(std::vector<std::string>& notes, const Origins& origins) const {
    const int64_t limit = limits_.max_length.value_or(0);
    if (short_prompt_) {
      notes.push_back(fmt::format("Cut the start off the prompt of {}, to max_prompt_length {}.",
                                  short_prompt_.describe(origins), *limits_.max_prompt_length));
    }
    if (short_completion_) {
      notes.push_back(fmt::format("Cut the end off an answer of {}, to max_completion_length {}.",
                                  short_completion_.describe(origins), *limits_.max_completion_length));
    }
    if (too_long_ && limits_.will_be_split) {
      notes.push_back(fmt::format("Split {} longer than max_length {} into pieces that do not see each other.",
                                  too_long_.describe(origins), limit));
    } else if (too_long_) {
      notes.push_back(fmt::format("Truncated {} to max_length {}; the longest row has {}.", too_long_.describe(origins),
                                  limit, counted(longest_, "token")));
    }
    if (dropped_) {
      notes.push_back(fmt::format("Dropped {} longer than max_length {}; the longest has {}.",
                                  dropped_.describe(origins), limit, counted(longest_, "token")));
    }
    if (lost_stop_) {
      notes.push_back(
          fmt::format("Truncation cut the EOS or end of turn off {}, from which the model cannot learn to stop.",
                      lost_stop_.describe(origins)));
    }
    if (lost_branch_) {
      notes.push_back(fmt::format("Left out the later turns of {}, which start beyond max_length {}.",
                                  lost_branch_.describe(origins), limit));
    }
    if (lost_every_target_) {
      notes.push_back(
          fmt::format("Dropped {} with no target within max_length {}.", lost_every_target_.describe(origins), limit));
    }
    if (never_had_target_) {
      notes.push_back(fmt::format("Dropped {} with no target, for want of {}.", never_had_target_.describe(origins),
                                  limits_.assistant_only_loss ? "an assistant's turn" : "any text to predict"));
    }
  }

  [[noreturn]] void reject_no_rows(const std::string& source) const {
    if (lost_every_target_ || dropped_) {
      throw InputError(fmt::format("{}: no row {} within max_length {}; the longest has {}.", source,
                                   dropped_ ? "fits" : "has a target", *limits_.max_length, counted(longest_, "token")),
                       "Raise max_length, or shorten the prompts.");
    }
    throw InputError(fmt::format("{}: no row has a token to train on.", source),
                     limits_.assistant_only_loss
                         ? R"(assistant_only_loss needs turns with the role "assistant", and no weight of 0.)"
                         : "Check that the rows are not empty.");
  }

 private:
  /// Which limits the examples of one row exceed, and whether that costs one of them its stop token.
  struct Losses {
    bool prompt = false;
    bool completion = false;
    bool whole = false;
    bool stop = false;
  };

  bool is_too_long(const Example& example) {
    const int64_t length = std::max(example.length(), std::ssize(example.side_input.tokens));
    longest_ = std::max(longest_, length);
    return length > limits_.max_length.value_or(length);
  }

  void cut_prompt(Example& example, Losses& losses) const {
    const int64_t prompt = first_target(example);
    if (prompt <= limits_.max_prompt_length.value_or(prompt)) return;
    losses.prompt = true;
    keep(example, prompt - *limits_.max_prompt_length, example.length());
  }

  void cut_completion(Example& example, Losses& losses) const {
    const int64_t prompt = first_target(example);
    const int64_t completion = example.length() - prompt;
    if (completion <= limits_.max_completion_length.value_or(completion)) return;
    losses.completion = true;
    keep_start(example, prompt + *limits_.max_completion_length, losses);
  }

  void cut_balanced(Row& row, Losses& losses) const {
    const Row whole = row;
    if (row.size() == 1 || row.back().branches_off) {
      for (Example& example : row) cut_turns(example, *limits_.max_length, limits_.masks_history);
    } else {
      cut_pair(row, *limits_.max_length);
    }
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].length() == whole[i].length()) continue;
      losses.whole = true;
      const auto ends = [&](const Example& example) {
        return learns_to_stop(example, turns_of(example).back().answer_begin, stop_tokens_);
      };
      losses.stop = losses.stop || (ends(whole[i]) && !ends(row[i]));
    }
  }

  void cut_whole(Example& example, Losses& losses) const {
    const int64_t limit = limits_.max_length.value_or(example.length());
    if (example.length() <= limit) return;
    losses.whole = true;
    if (limits_.will_be_split) return;
    if (limits_.mode == Truncation::keep_end) return keep(example, example.length() - limit, limit);
    if (limits_.keeps_cut_off) example.cut_off = piece_of(example, limit, limit).tokens;
    keep_start(example, limit, losses);
  }

  /// An encoder's input has the limit to itself, and keeps its closing token.
  void cut_source(Example& example, Losses& losses) {
    std::vector<TokenId>& source = example.side_input.tokens;
    longest_ = std::max(longest_, std::ssize(source));
    if (std::ssize(source) <= limits_.max_length.value_or(std::ssize(source))) return;
    losses.whole = true;
    source.erase(source.begin() + *limits_.max_length - 1, source.end() - 1);
  }

  void keep_start(Example& example, int64_t length, Losses& losses) const {
    if (learns_to_stop(example, length, stop_tokens_)) losses.stop = true;
    keep(example, 0, length);
  }

  LengthLimits limits_;
  std::span<const TokenId> stop_tokens_;
  RowTally never_had_target_;
  RowTally lost_every_target_;
  RowTally short_prompt_;
  RowTally short_completion_;
  RowTally too_long_;
  RowTally dropped_;
  RowTally lost_stop_;
  RowTally lost_branch_;
  int64_t longest_ = 0;
};

}  // namespace

void declare_truncation_mode(OptionTable& table, Truncation& mode, std::initializer_list<Truncation> allowed) {
  std::vector<std::pair<std::string, Truncation>> modes = {{"keep_start", Truncation::keep_start},
                                                           {"keep_end", Truncation::keep_end},
                                                           {"balanced", Truncation::balanced},
                                                           {"drop", Truncation::drop}};
  std::erase_if(modes, [&](const auto& named) { return std::ranges::count(allowed, named.second) == 0; });
  table.choice("truncation_mode", mode, modes,
               "What becomes of a longer row. balanced shortens a prompt and its answer as LLaMA-Factory does.");
}

void truncate(Dataset& dataset, const LengthLimits& limits, std::span<const TokenId> stop_tokens) {
  Truncator truncator(limits, stop_tokens);
  bool any_targets = false;
  dataset.rows = dataset.rows.filtered([&](Row& row) {
    if (!truncator.cut(row)) return false;
    any_targets = any_targets || has_targets(row);
    return limits.keeps_rows_without_target || has_targets(row);
  });
  if (!any_targets) truncator.reject_no_rows(dataset.source);
  truncator.add_notes(dataset.notes, dataset.origins);
}

}  // namespace burnish
