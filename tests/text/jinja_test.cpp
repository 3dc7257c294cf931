#include <sstream>

#include <fmt/format.h>

#include "core/parallel.h"
#include "support/files.h"
#include "text/chat_template.h"

namespace burnish {
namespace {

using testing::refuses;

std::string render(const std::string& source, const Json& variables = Json::object()) {
  const Chat chat{.messages = Json::parse(R"([{"role": "user", "content": "Hi"}])"), .variables = variables};
  return ChatTemplate(source, "t.jinja", {}).render(chat);
}

auto rendering(const std::string& source) {
  return [source] { render(source); };
}

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

TEST(Jinja, RendersAsTransformersDoes) {
  std::istringstream lines(read_file(testing::golden_path("templates.jsonl")));
  std::string line;
  std::getline(lines, line);
  const Json context = Json::parse(line);
  const Chat chat{.messages = context["messages"], .variables = context["variables"]};
  int snippets = 0;
  for (; std::getline(lines, line); ++snippets) {
    const Json snippet = Json::parse(line);
    try {
      const ChatTemplate parsed(snippet["template"], "snippet", {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
      EXPECT_EQ(Json(parsed.render(chat)), snippet["text"]) << snippet["template"];
    } catch (const InputError& error) {
      EXPECT_TRUE(snippet["text"].is_null()) << snippet["template"] << "\n" << error.what();
    }
  }
  EXPECT_GT(snippets, 100);
}

TEST(Jinja, SyntaxErrorsNameTheLine) {
  EXPECT_THAT(rendering("a\r\n\r\n{{ 1 + }}"), refuses("t.jinja:3:", "expected an expression", "Fix"));
  EXPECT_THAT(rendering("{% for m in messages %}\n{% endif %}"), refuses("t.jinja:2:", R"(expected "endfor")"));
  EXPECT_THAT(rendering("{% if true %}\n\na"), refuses(R"(expected "endif", but found the end)"));
  EXPECT_THAT(rendering("\n{{ 'open }}\n\n"), refuses("t.jinja:2:", "string is never closed"));
  EXPECT_THAT(rendering("\n{% if a\n\n"), refuses("t.jinja:2:", "never closed"));
}

TEST(Jinja, RenderingErrorsNameTheLineAndTheCause) {
  EXPECT_THAT(rendering("\n{{ messages[0].name + 'a' }}"), refuses("t.jinja:2:", R"("name" is undefined)"));
  EXPECT_THAT(rendering("{% macro m() %}\n{{ 'a' + [] }}{% endmacro %}\n{{ m() }}"),
              refuses("t.jinja:2:", "cannot add a string and a list"));
  EXPECT_THAT(rendering("\n\n{{ raise_exception('Roles must alternate.') }}"),
              refuses("t.jinja:3: the template refuses this chat: Roles must alternate.\n", "--chat_template_path"));
}

TEST(Jinja, RefusesWhatItLacksByName) {
  EXPECT_THAT(rendering("\n{{ 'a' | urlize }}\n\n"), refuses("t.jinja:2:", R"(the filter "urlize" is not supported)"));
  EXPECT_THAT(rendering("{% if true %}\n{{ 1 is prime }}{% endif %}"), refuses("t.jinja:2:", R"(the test "prime")"));
  EXPECT_THAT(rendering("{% extends 'base' %}"), refuses("t.jinja:1:", R"(the tag "extends")"));
  EXPECT_THAT(rendering("{{ 'a'.encode() }}"), refuses(R"(the string method "encode")"));
  EXPECT_THAT(rendering("{{ messages.append(1) }}"), refuses(R"(the method "append")"));
  EXPECT_THAT(rendering("{{ 2 ** 64 }}"), refuses("beyond 64 bits"));
  EXPECT_THAT(rendering("{{ messages | map('string') }}"), refuses("printing a generator"));
}

TEST(Jinja, BoundsSteps) {
  EXPECT_THAT(rendering("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"),
              refuses("t.jinja:1:", "more than 100,000,000 steps"));
  EXPECT_THAT(rendering("{% set s = 'abcd' * 999999 %}{% for a in range(99999) %}{{ '' if 'x' in s }}{% endfor %}"),
              refuses("steps"));
}

TEST(Jinja, BoundsTextAndMemory) {
  const auto doubling = [](std::string_view start) {
    return rendering(fmt::format(
        "{{% set n = namespace(v={}) %}}{{% for i in range(99) %}}{{% set n.v = n.v + n.v %}}{{% endfor %}}", start));
  };
  EXPECT_THAT(doubling("'a'"), refuses("more than 64 MiB of text"));
  EXPECT_THAT(doubling("[1]"), refuses("MiB of memory"));
  EXPECT_THAT(rendering("{{ 'a' * 10 ** 18 }}"), refuses("MiB of text"));
  EXPECT_THAT(rendering("{{ [1] * 10 ** 18 }}"), refuses("MiB of memory"));
  EXPECT_THAT(rendering("{{ '%999999999999s' % 1 }}"), refuses("MiB of text"));
  EXPECT_THAT(rendering("{% set s = 'a' * 99999 %}{% for i in range(999) %}{{ s }}{% endfor %}"),
              refuses("MiB of text"));
}

TEST(Jinja, BoundsNestingOnWorkerThreads) {
  const std::string deep_list =
      "{% set n = namespace(a=[], b=[]) %}{% for i in range(50000) %}{% set n.a, n.b = [n.a], [n.b] %}{% endfor %}";
  const std::vector<std::string> sources{
      "{{ " + repeated("(", 50000) + "1" + repeated(")", 50000) + " }}",
      "{{ " + repeated("not ", 50000) + "1 }}",
      "{{ " + repeated("-", 50000) + "1 }}",
      "{{ a" + repeated(".b", 50000) + " }}",
      "{{ 1" + repeated(" | abs", 50000) + " }}",
      "{{ 1" + repeated(" if 1", 50000) + " }}",
      repeated("{% if true %}", 50000),
      "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
      "{% macro m(a=m()) %}{% endmacro %}{{ m() }}",
      "{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}",
      "{% set n = namespace() %}{% set n.me = n %}{{ n }}",
      deep_list + "{{ n.a | tojson }}",
      deep_list + "{{ n.a == n.b }}",
  };
  parallel_for_each(std::ssize(sources), [&](int64_t i) {
    EXPECT_THAT(rendering(sources[static_cast<size_t>(i)]), refuses("levels deep")) << "source " << i;
  });
}

TEST(Jinja, LongChainsAndGrowingStringsAreWithinBounds) {
  EXPECT_EQ(render("{{ 0" + repeated(" + 1", 5000) + " }}"), "5000");
  EXPECT_EQ(render("{% set n = namespace(s='') %}{% for i in range(20000) %}{% set n.s = n.s + piece %}{% endfor %}"
                   "{{ n.s | length }}",
                   {{"piece", std::string(100, 'a')}}),
            "2000000");
}

TEST(Jinja, ALoopOutlivesItsStatement) {
  EXPECT_EQ(
      render("{% set n = namespace() %}{% for i in [1, 2, 3] if i %}{% set n.loop = loop %}{% break %}{% endfor %}"
             "{{ n.loop.index }} {{ n.loop.nextitem is defined }}"),
      "1 False");
}

}  // namespace
}  // namespace burnish
