#include "data/answers/prose.h"

#include <algorithm>

#include "data/answers/units.h"

namespace burnish::answers {
namespace {

using Kind = Token::Kind;

constexpr std::string_view warnings =
    "not never cannot either neither nor maybe perhaps possibly try if whether except unless";
constexpr std::string_view operations =
    "than least most plus minus negative times over under above below root half twice between power mod modulo";
/// After another number, these bring in a circumstance of the result.
constexpr std::string_view prepositions =
    "in for after before on per each every at from of by with within during "
    "among across and or to the all";

bool is_number(const Token& token) { return token.kind == Kind::number; }

/// A text, with what each token is in view of its neighbours.
class Prose {
 public:
  explicit Prose(Tokens tokens) : tokens_(tokens) {}

  [[nodiscard]] Tokens conclusion() const {
    size_t end = tokens_.size();
    while (end > 0 && !is_number(tokens_[end - 1])) --end;
    if (end == 0) return {};
    size_t begin = end - 1;
    while (begin > 0 && is_mathematics(begin - 1)) --begin;
    while (end < tokens_.size() && is_mathematics(end)) ++end;
    while (tokens_[begin].is(", ; and")) ++begin;
    // The rest of "$2/hour".
    if (is(end - 1, "/") && end < tokens_.size() && tokens_[end].text.size() > 2) --end;
    while (tokens_[end - 1].is(", ; ( or and")) --end;
    if (!is_asserted(begin, end)) return {};
    begin = after_calculation(begin, end);
    while (end < tokens_.size() && scale_of(tokens_[end])) ++end;
    if (is_qualified(end)) return {};
    // Any other word goes on with the sentence.
    if (end < tokens_.size() && is_measure(tokens_[end]) && !tokens_[end].is("in")) ++end;
    return tokens_.subspan(begin, end - begin);
  }

 private:
  [[nodiscard]] bool is(size_t at, std::string_view choices) const {
    return at < tokens_.size() && tokens_[at].is(choices);
  }

  [[nodiscard]] bool touches_next(size_t at) const {
    return at + 1 < tokens_.size() && !tokens_[at + 1].follows_space && tokens_[at + 1].kind != Kind::line_break;
  }

  [[nodiscard]] bool ends_sentence(size_t at) const {
    return tokens_[at].kind == Kind::line_break || (is(at, ". ! ?") && !touches_next(at));
  }

  [[nodiscard]] bool is_mathematics(size_t at) const {
    const Token& token = tokens_[at];
    if (ends_sentence(at) || token.is("' \" “ ”") || (token.is(":") && !touches_next(at))) return false;
    if (token.kind == Kind::symbol || is_number(token) || token.is("or and")) return true;
    const bool touches_last = at > 0 && !token.follows_space;
    // The end of "it's", and the words "a" and "I".
    if (touches_last && is(at - 1, "'")) return false;
    if (token.kind == Kind::letter && !token.is("a A I")) return true;
    if (token.is_text) return false;
    return (touches_last && (is_number(tokens_[at - 1]) || is(at - 1, "{ ^ _ + - *"))) ||
           (touches_next(at) && (is_number(tokens_[at + 1]) || is(at + 1, "^ _ + - * (")));
  }

  [[nodiscard]] bool is_asserted(size_t begin, size_t end) const {
    size_t stop = end;
    while (stop < tokens_.size() && !ends_sentence(stop)) ++stop;
    if (is(stop, "?") || (stop > end && takes_back(stop - 1))) return false;
    bool in_clause = true;
    bool follows_number = false;
    for (size_t at = begin; at > 0 && !ends_sentence(at - 1); --at) {
      const Token& token = tokens_[at - 1];
      in_clause = in_clause && !token.is(", ; : so then but");
      if (in_clause && (token.is(warnings) || (token.is("t") && is(at - 2, "'")))) return false;
      follows_number = follows_number || is_number(token);
    }
    if (begin == 0 || after_calculation(begin, end) > begin) return true;
    // In "ab - 7", the sign is an operator.
    if (is(begin, "+ -") && !touches_next(begin) && tokens_[begin - 1].kind == Kind::word) return false;
    const bool is_total =
        (is(begin - 1, "of") && is(begin - 2, "total")) || (is(begin - 1, "all") && is(begin - 2, "in"));
    if (is(begin - 1, "of") && is(begin - 2, operations)) return false;
    const bool is_circumstance = follows_number && is(begin - 1, prepositions) && !is_total;
    return !is(begin - 1, operations) && !is_circumstance;
  }

  /// By its last word, as in "7, I think not" and "7, but that is wrong". In "7 came, and the rest did not", it stands.
  [[nodiscard]] bool takes_back(size_t last) const {
    return (is(last, "not") && is(last - 1, "think or maybe perhaps probably is s")) ||
           (is(last, "wrong incorrect false") && is(last - 1, "is s be")) ||
           (is(last, "right correct true") && is(last - 1, "not t"));
  }

  /// Where the result of "3 eggs * 4 = 12" starts. The working may be in words, but "2x = 7" is no calculation.
  [[nodiscard]] size_t after_calculation(size_t begin, size_t end) const {
    size_t result = end;
    while (result > begin && !is(result - 1, "=")) --result;
    for (size_t at = result - 1; result > begin && at > begin && !is(at - 1, "= , ;"); --at) {
      const bool is_times = is(at - 1, "x") && at > 1 && is_number(tokens_[at]) &&
                            (tokens_[at - 1].follows_space || is_number(tokens_[at - 2]));
      if ((tokens_[at - 1].kind == Kind::letter && !is_times) || is(at - 1, "or and")) return begin;
    }
    return result;
  }

  /// By the words from `at` on, as in "7 or more", "7 squared" and "7 is wrong".
  [[nodiscard]] bool is_qualified(size_t at) const {
    if (at == tokens_.size()) return false;
    if (is(at, "and but")) return is(at + 1, "a one") && at + 2 < tokens_.size() && qualifies_number(tokens_[at + 2]);
    if (is(at, "times")) return at + 1 < tokens_.size() && tokens_[at + 1].kind == Kind::letter && !is(at + 1, "a");
    if (is(at, "is are was")) return is(at + 1, "not wrong incorrect false too");
    return qualifies_number(tokens_[at]) || (is(at, "at") && is(at + 1, "least most"));
  }

  Tokens tokens_;
};

}  // namespace

Tokens concluding_formula(Tokens text) { return Prose(text).conclusion(); }

Tokens last_line(Tokens text) {
  while (!text.empty() && text.back().kind == Kind::line_break) text = text.first(text.size() - 1);
  const auto is_break = [](const Token& token) { return token.kind == Kind::line_break; };
  return {std::find_if(text.rbegin(), text.rend(), is_break).base(), text.end()};
}

}  // namespace burnish::answers
