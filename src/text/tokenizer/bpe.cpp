#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <tuple>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

constexpr size_t none = SIZE_MAX;

/// A token of a word under way, in a linked list.
struct Symbol {
  TokenId id;
  ByteSpan span;
  size_t previous = none;
  size_t next = none;
};

/// A merge that was possible at a position when it was queued.
struct Candidate {
  uint32_t rank;
  TokenId joined;
  size_t position;

  /// The heap's order, which puts the lowest rank on top, and then the leftmost.
  bool operator<(const Candidate& other) const {
    return std::tie(rank, position) > std::tie(other.rank, other.position);
  }
};

/// Memory that is reused from word to word.
struct Workspace {
  std::vector<Symbol> symbols;
  std::vector<Candidate> queue;
};

/// The first space mark after those that the text starts with, or npos.
size_t next_space_mark(std::string_view text) {
  size_t at = 0;
  while (text.substr(at).starts_with(space_mark)) at += space_mark.size();
  return text.find(space_mark, at);
}

class Bpe final : public Model {
 public:
  Bpe(Vocabulary vocabulary, Merges merges, const Json& options)
      : vocabulary_(std::move(vocabulary)),
        merges_(std::move(merges)),
        subword_prefix_(field<std::string>(options, "continuing_subword_prefix", "")),
        word_suffix_(field<std::string>(options, "end_of_word_suffix", "")),
        fuse_unknown_(field(options, "fuse_unk", false)),
        ignore_merges_(field(options, "ignore_merges", false)),
        merges_into_itself_(vocabulary_.id_end()) {
    if (field(options, "dropout", 0.0) != 0) {
      throw InputError("BPE dropout, which makes tokens random, is not supported.", R"(Set "dropout" to null.)");
    }
    if (has(options, "unk_token")) unknown_token_ = field<std::string>(options, "unk_token");
    if (field(options, "byte_fallback", false)) {
      for (int byte = 0; byte < 256; ++byte) byte_ids_[byte] = vocabulary_.find(fmt::format("<0x{:02X}>", byte));
    }
  }

  [[nodiscard]] const Vocabulary& vocabulary() const override { return vocabulary_; }

  void encode(const Words& words, Encoding& encoding) const override {
    Workspace work;
    for (const ByteSpan word : words.spans) {
      for (size_t begin = word.begin; begin < word.end;) {
        const size_t end = begin + independent_length(part(words.text.bytes(), {begin, word.end}));
        encode_word(words.text, {begin, end}, work, encoding);
        begin = end;
      }
    }
  }

  [[nodiscard]] std::optional<BpeRules> bpe_rules() const override {
    const bool has_bytes = std::ranges::any_of(byte_ids_, [](const auto& id) { return id.has_value(); });
    return BpeRules{merges_.by_rank(), ignore_merges_, has_bytes, !subword_prefix_.empty() || !word_suffix_.empty()};
  }

  [[nodiscard]] std::vector<TokenId> tokens_beyond_merges() const override {
    std::vector<TokenId> tokens;
    Workspace work;
    for (TokenId id = 0; id < vocabulary_.id_end(); ++id) {
      spell(vocabulary_.token(id), work.symbols);
      if (work.symbols.empty()) continue;
      merge(work);
      if (work.symbols[0].id != id) tokens.push_back(id);
    }
    return tokens;
  }

 private:
  /// Whether a space mark after another character always begins a new token.
  [[nodiscard]] bool spaces_begin_tokens() const {
    if (ignore_merges_ || !subword_prefix_.empty() || !word_suffix_.empty() || !vocabulary_.find(space_mark))
      return false;
    for (TokenId id = 0; id < vocabulary_.id_end(); ++id) {
      if (next_space_mark(vocabulary_.token(id)) != std::string_view::npos) return false;
    }
    return true;
  }

  /// How much of a word can be merged without the rest. Llama 2 and Mistral take a whole text as one word, and
  /// merging it space by space gives the same tokens several times faster.
  [[nodiscard]] size_t independent_length(std::string_view word) const {
    return cuts_at_spaces_ ? std::min(next_space_mark(word), word.size()) : word.size();
  }

  void encode_word(const AlignedText& text, ByteSpan span, Workspace& work, Encoding& encoding) const {
    const auto emit = [&](TokenId id, ByteSpan within) {
      encoding.ids.push_back(id);
      encoding.spans.push_back(text.origin({span.begin + within.begin, span.begin + within.end}));
    };
    const std::string_view word = part(text.bytes(), span);
    const auto whole = vocabulary_.find(word);
    if (whole && (ignore_merges_ || is_known_to_merge_into_itself(*whole, word))) return emit(*whole, {0, word.size()});

    spell(word, work.symbols);
    if (work.symbols.empty()) return;
    merge(work);
    for (size_t at = 0; at != none; at = work.symbols[at].next) emit(work.symbols[at].id, work.symbols[at].span);
    if (const Symbol& first = work.symbols[0]; first.next == none && word == vocabulary_.token(first.id)) {
      merges_into_itself_[first.id].store(true, std::memory_order_relaxed);
    }
  }

  /// The spelling is compared because a file may give two tokens one id.
  [[nodiscard]] bool is_known_to_merge_into_itself(TokenId id, std::string_view word) const {
    return merges_into_itself_[id].load(std::memory_order_relaxed) && vocabulary_.token(id) == word;
  }

  [[nodiscard]] TokenId unknown_id() const {
    if (const auto id = vocabulary_.find(*unknown_token_)) return *id;
    throw InputError(fmt::format("the text needs the tokenizer's unknown token {}, which is not in its vocabulary.",
                                 in_quotes(*unknown_token_)),
                     R"(Correct "unk_token" in tokenizer.json.)");
  }

  /// One symbol for each character; failing that one for each of its bytes, or the unknown token, or none.
  void spell(std::string_view word, std::vector<Symbol>& symbols) const {
    symbols.clear();
    std::string affixed;
    std::optional<ByteSpan> unknown;
    const auto end_unknown = [&] {
      if (unknown) symbols.push_back({unknown_id(), *unknown});
      unknown.reset();
    };
    for (ByteSpan span; span.end < word.size();) {
      span = {span.end, span.end + character_at(word, span.end).length};
      std::string_view letter = part(word, span);
      if (!subword_prefix_.empty() || !word_suffix_.empty()) {
        affixed = fmt::format("{}{}{}", span.begin > 0 ? subword_prefix_ : "", letter,
                              span.end == word.size() ? word_suffix_ : "");
        letter = affixed;
      }
      if (const auto id = vocabulary_.find(letter)) {
        end_unknown();
        symbols.push_back({*id, span});
      } else if (std::ranges::all_of(letter, [&](uint8_t byte) { return byte_ids_[byte].has_value(); })) {
        // As in the library, these overtake an unknown token that is still open.
        for (const uint8_t byte : letter) symbols.push_back({*byte_ids_[byte], span});
      } else if (unknown_token_) {
        if (!fuse_unknown_) end_unknown();
        unknown = ByteSpan{unknown.value_or(span).begin, span.end};
      }
    }
    end_unknown();
  }

  /// Applies merges by rank, and from left to right within a rank. The result is the list that starts at symbol 0.
  void merge(Workspace& work) const {
    auto& [symbols, queue] = work;
    const auto merge_at = [&](size_t at) -> const Merge* {
      if (at == none || symbols[at].next == none) return nullptr;
      return merges_.find(symbols[at].id, symbols[symbols[at].next].id);
    };
    const auto consider = [&](size_t at) {
      if (const Merge* found = merge_at(at)) {
        queue.push_back({found->rank, found->joined, at});
        std::push_heap(queue.begin(), queue.end());
      }
    };
    for (size_t at = 1; at < symbols.size(); ++at) {
      symbols[at].previous = at - 1;
      symbols[at - 1].next = at;
      consider(at - 1);
    }
    while (!queue.empty()) {
      std::pop_heap(queue.begin(), queue.end());
      const Candidate best = queue.back();
      queue.pop_back();
      if (const Merge* still = merge_at(best.position); still == nullptr || still->joined != best.joined) continue;

      Symbol& left = symbols[best.position];
      Symbol& right = symbols[left.next];
      left = {best.joined, {left.span.begin, right.span.end}, left.previous, right.next};
      if (right.next != none) symbols[right.next].previous = best.position;
      right.next = none;
      consider(left.previous);
      consider(best.position);
    }
  }

  Vocabulary vocabulary_;
  Merges merges_;
  std::string subword_prefix_;
  std::string word_suffix_;
  std::optional<std::string> unknown_token_;
  bool fuse_unknown_;
  bool ignore_merges_;
  bool cuts_at_spaces_ = spaces_begin_tokens();
  std::array<std::optional<TokenId>, 256> byte_ids_;
  /// Most words are one token, but not every token is what merging its own spelling gives. Those seen to be are
  /// marked here: a cache that needs no lock, never grows and cannot change a result.
  mutable std::vector<std::atomic<bool>> merges_into_itself_;
};

}  // namespace

std::unique_ptr<const Model> make_bpe(Vocabulary vocabulary, Merges merges, const Json& options) {
  return std::make_unique<Bpe>(std::move(vocabulary), std::move(merges), options);
}

}  // namespace burnish::tokenizer
