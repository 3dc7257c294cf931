#include <algorithm>
#include <cmath>

#include "core/strings.h"
#include "report/comparison_table.h"
#include "report/page/sections.h"

namespace burnish {
namespace {

/// Of a model's score on a row over the first's; 0 where either has none.
double gain_of(const Json& answer, size_t model) {
  const Json& first = answer["models"][0]["score"];
  const Json& own = answer["models"][model]["score"];
  return first.is_number() && own.is_number() ? own.get<double>() - first.get<double>() : 0;
}

/// The gain that is furthest from 0.
double change_in(const Json& answer) {
  double most = 0;
  for (size_t model = 1; model < answer["models"].size(); ++model) {
    if (std::abs(gain_of(answer, model)) > std::abs(most)) most = gain_of(answer, model);
  }
  return most;
}

Html answer_cell(const Json& answer, size_t model) {
  const Json& own = answer["models"][model];
  const Json& samples = own["samples"];
  // Of several samples, it shows one that is typical of the score.
  const auto distance = [&](const Json& sample) {
    return own["score"].is_number() && sample["reward"].is_number()
               ? std::abs(sample["reward"].get<double>() - own["score"].get<double>())
               : 0;
  };
  const Json& shown = *std::ranges::min_element(samples, {}, distance);
  const double gain = gain_of(answer, model);
  std::string remark = samples.size() > 1 ? fmt::format("one of {} samples", samples.size()) : "";
  if (shown["ended"] == false) remark += remark.empty() ? "cut off" : ", cut off";
  return Html(R"(<td><b class="{}">{}{}</b>{}<small>{}</small></td>)",
              gain > 0   ? "better"
              : gain < 0 ? "worse"
                         : "",
              gain > 0   ? "▲ "
              : gain < 0 ? "▼ "
                         : "",
              own["score"].is_number() ? short_number(own["score"]) : "no score",
              passage(has(shown, "messages") ? shown["messages"] : shown["completion"]), remark);
}

/// What the row has for a right answer, under the usual names.
Html reference_of(const Json& row) {
  for (const char* key :
       {"answer", "answers", "solution", "ground_truth", "tool_calls", "completion", "chosen", "messages"}) {
    if (!has(row, key) || row[key].empty()) continue;
    const Json& value = row[key];
    const bool is_chat = value.is_array() && has(value.back(), "role");
    if (is_chat && value.back()["role"] != "assistant") continue;
    return Html("<small>reference</small>{}", passage(is_chat ? Json::array({value.back()}) : Json(text_of(value))));
  }
  return {};
}

Html answers_part(const char* title, std::vector<const Json*> answers, bool is_open) {
  constexpr size_t most = 100;
  if (answers.empty()) return {};
  std::ranges::stable_sort(answers, std::greater(), [](const Json* answer) { return std::abs(change_in(*answer)); });
  Html table("<tr><th>Prompt</th>");
  for (const Json& model : (*answers[0])["models"]) table += Html("<th>{}</th>", text_of(model["name"]));
  for (const Json* answer : std::span(answers).first(std::min(answers.size(), most))) {
    const Json& row = (*answer)["row"];
    table += Html("</tr>\n<tr><td><small>{}</small>{}{}</td>", text_of((*answer)["place"]), passage(row["prompt"]),
                  reference_of(row));
    for (size_t model = 0; model < (*answer)["models"].size(); ++model) table += answer_cell(*answer, model);
  }
  return Html(
      R"(<div class="card"><details{}><summary>{}: {}{}</summary><table class="answers">{}</tr></table></details></div>)",
      is_open ? " open" : "", title, counted(std::ssize(answers), "row"),
      answers.size() > most ? fmt::format(", of which {} are shown", most) : "", table);
}

}  // namespace

Html comparison_section(const Json& summary, std::span<const Json> answers) {
  Html table;
  for (const auto& cells : comparison_cells(summary)) {
    Html row;
    for (const std::string& cell : cells) row += table.empty() ? Html("<th>{}</th>", cell) : Html("<td>{}</td>", cell);
    table += Html("<tr>{}</tr>\n", row);
  }
  Html body(R"(<div class="card"><table class="runs">{}</table></div>)", table);
  for (const Json& model : summary["models"]) {
    if (has(model, "difference")) body += Html("<h3>{}</h3>\n", text_of(model["difference"]["verdict"]));
  }
  std::vector<const Json*> worse;
  std::vector<const Json*> better;
  std::vector<const Json*> same;
  for (const Json& answer : answers)
    (change_in(answer) < 0 ? worse : change_in(answer) > 0 ? better : same).push_back(&answer);
  body +=
      Html("<h2>Answers</h2>\n{}{}{}\n", answers_part("Worse", worse, true), answers_part("Better", better, true),
           answers_part(summary["models"].size() > 1 ? "The same score" : "All", same, same.size() == answers.size()));
  return body;
}

}  // namespace burnish
