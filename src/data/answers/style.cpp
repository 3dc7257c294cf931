#include "data/answers/style.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "core/strings.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer/regex.h"

namespace burnish::answers {

double tag_share(std::string_view text) {
  double share = 0;
  for (const std::string_view tag : {"<think>\n", "\n</think>\n", "\n<answer>\n", "\n</answer>"}) {
    const size_t at = text.find(tag);
    if (at != npos && text.find(tag, at + tag.size()) == npos) share += 0.25;
  }
  return share;
}

double step_share(std::string_view text) {
  static const auto mark = tokenizer::Regex::perl(R"(\A\p{Nd}+\.|\n[-*]|Step \p{Nd}+:|(?:First|Second|Next|Finally),)");
  constexpr int enough = 3;
  int marks = 0;
  for (auto found = mark.search(text, 0); found && marks < enough; found = mark.search(text, found->span.end)) ++marks;
  return static_cast<double>(marks) / enough;
}

double repeated_share(std::string_view text, int64_t length) {
  const std::string lower = jinja::unicode::lower(text);
  std::vector<std::string_view> words;
  for (size_t at = 0, begin = 0; at < lower.size();) {
    const size_t end = at;
    const bool is_space = jinja::unicode::is_space(jinja::unicode::next(lower, at));
    if (!is_space && at < lower.size()) continue;
    if (const size_t size = (is_space ? end : at) - begin; size > 0)
      words.push_back(std::string_view(lower).substr(begin, size));
    begin = at;
  }
  const int64_t runs = std::ssize(words) - length + 1;
  std::set<std::vector<std::string_view>> distinct;
  for (int64_t at = 0; at < runs; ++at) distinct.emplace(words.begin() + at, words.begin() + at + length);
  return runs > 0 ? 1 - static_cast<double>(distinct.size()) / static_cast<double>(runs) : 0;
}

}  // namespace burnish::answers
