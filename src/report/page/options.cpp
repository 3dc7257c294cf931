#include <algorithm>

#include "report/page/sections.h"
#include "report/run_record.h"

namespace burnish {
namespace {

using Runs = std::vector<const ShownRun*>;

bool has_option(const ShownRun& run, const std::string& name) { return run.record["options"].contains(name); }

bool sets(const ShownRun& run, const std::string& name) {
  const Json& given = member(run.record, "given");
  return std::find(given.begin(), given.end(), Json(name)) != given.end();
}

Html cell(const ShownRun& run, const std::string& name) {
  if (!has_option(run, name)) return Html("<td></td>");
  const Json& value = run.record["options"][name];
  const bool is_one_item = value.is_array() && value.size() == 1;
  return Html("<td class=\"{}\"><code>{}</code></td>", sets(run, name) ? "set" : "default",
              text_of(is_one_item ? value[0] : value));
}

/// Among the runs whose method has it. One that others lack counts only where it was set.
bool differs(const Runs& runs, const Runs& having, const std::string& name) {
  return std::ranges::any_of(having, [&](const ShownRun* run) {
    return run->record["options"][name] != having[0]->record["options"][name] ||
           (having.size() < runs.size() && sets(*run, name));
  });
}

}  // namespace

Html options_section(std::span<const ShownRun> all) {
  Runs runs;
  Html heads;
  nlohmann::ordered_map<std::string, Runs> having;
  for (const ShownRun& run : all) {
    if (!member(run.record, "options").is_object()) continue;
    runs.push_back(&run);
    heads += Html("<th>{}</th>", run.label());
    for (const auto& [name, value] : run.record["options"].items()) having[name].push_back(&run);
  }
  Html different;
  Html set;
  Html defaults;
  for (const auto& entry : having) {
    const std::string& name = entry.first;
    const auto setter = std::ranges::find_if(entry.second, [&](const ShownRun* run) { return sets(*run, name); });
    Html cells;
    if (differs(runs, entry.second, name)) {
      for (const ShownRun* run : runs) cells += cell(*run, name);
      different += Html("<tr><td>{}</td>{}</tr>\n", name, cells);
    } else {
      const bool is_set = setter != entry.second.end();
      (is_set ? set : defaults) +=
          Html("<tr><td>{}</td>{}</tr>\n", name, cell(is_set ? **setter : *entry.second[0], name));
    }
  }
  Html cards;
  if (!different.empty()) {
    cards += Html(R"(<div class="card"><h3>Different</h3><table class="options"><tr><th></th>{}</tr>{}</table></div>)",
                  heads, different);
  }
  if (!set.empty()) {
    cards += Html(R"(<div class="card"><h3>{}</h3><table class="options">{}</table></div>)",
                  runs.size() > 1 ? "Set, and the same" : "Set", set);
  }
  if (!defaults.empty()) {
    cards += Html(R"(<details class="card"><summary>Defaults</summary><table class="options">{}</table></details>)",
                  defaults);
  }
  return cards;
}

}  // namespace burnish
