#include "report/page/sections.h"
#include "report/run_record.h"

namespace burnish {
namespace {

Html preview_of(const ShownRun& run) {
  const Json& preview = member(run.record, "preview");
  if (preview.is_null()) return {};
  return Html(
      "<table class=\"preview\"><tr><th>Preview</th><th>Before training</th><th>After training</th></tr>"
      "<tr><td>{}</td><td>{}</td><td>{}</td></tr></table>",
      passage(member(member(run.record, "options"), "preview_prompt")), passage(member(preview, "before")),
      passage(member(preview, "after")));
}

Html completions_of(const ShownRun& run) {
  Html steps;
  for (const auto& [step, samples] : run.samples) {
    Html rows;
    for (const Json& sample : samples) {
      const Json& reward = member(sample, "reward");
      rows += Html("<tr><td>{}</td><td>{}</td><td>{}</td></tr>\n", passage(member(sample, "prompt")),
                   passage(member(sample, "completion")), reward.is_number() ? short_number(reward.get<double>()) : "");
    }
    steps += Html(
        "<details{}><summary>Step {}</summary><table class=\"samples\"><tr><th>Prompt</th><th>Completion</th>"
        "<th>Reward</th></tr>{}</table></details>",
        step == run.samples.rbegin()->first ? " open" : "", step, rows);
  }
  return steps;
}

}  // namespace

Html passage(const Json& value) {
  if (!value.is_array()) return Html("<pre>{}</pre>", value.is_null() ? "" : text_of(value));
  Html chat;
  for (const Json& message : value) {
    chat += Html("<b>{}</b> {}", text_of(member(message, "role")), text_of(member(message, "content")));
    for (const Json& call : member(message, "tool_calls"))
      chat += Html("<i>{}</i> ", text_of(member(call, "function")));
    chat += Html("\n");
  }
  return Html("<pre>{}</pre>", chat);
}

Html samples_section(std::span<const ShownRun> runs) {
  Html cards;
  for (const ShownRun& run : runs) {
    Html samples = preview_of(run);
    samples += completions_of(run);
    if (!samples.empty()) cards += Html("<div class=\"card\"><h3>{}</h3>{}</div>\n", run.label(), samples);
  }
  return cards;
}

}  // namespace burnish
