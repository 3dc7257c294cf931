#include "report/page/page.h"

#include "io/formats/json.h"
#include "support/files.h"

namespace burnish::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

struct Page : ::testing::Test {
  Path run(const std::string& name, const std::string& metrics, Json record = {}) const {
    if (!record.is_null()) {
      record["burnish_version"] = "0";
      folder.write(name + "/run.json", to_line(record));
    }
    return folder.write(name + "/metrics.jsonl", metrics).parent_path();
  }

  [[nodiscard]] std::string page(const std::vector<Path>& runs) const {
    write_page(runs, folder / "page.html");
    return read_file(folder / "page.html");
  }

  static size_t count(const std::string& text, const std::string& part) {
    size_t found = 0;
    for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++found;
    return found;
  }

  TempFolder folder;
  std::string two_steps = "{\"step\":1,\"loss\":2.5}\n{\"step\":2,\"loss\":1.5}\n{\"step\":2,\"eval_loss\":1.75}\n";
};

TEST_F(Page, UsersTextStaysText) {
  const auto marked = [](const std::string& place) { return "\"'><x " + place + ">{}&"; };
  const Path output = run("out", to_line({{"step", 1}, {marked("metric"), 1}}),
                          {{"options", {{"run_name", marked("name")}, {marked("option"), marked("value")}}},
                           {"preview", {{"before", marked("preview")}}}});
  const Json chat = Json::array({{{"role", marked("role")}, {"content", marked("content")}}});
  folder.write("out/completions.jsonl",
               to_line({{"step", 1}, {"prompt", chat}, {"completion", marked("answer")}}) + "\n");
  const std::string html = page({output, run("<x folder>", two_steps)});
  EXPECT_THAT(html, AllOf(Not(HasSubstr("<x")), Not(HasSubstr("<script")), Not(HasSubstr("//"))));
  for (const std::string place : {"metric", "name", "option", "value", "preview", "role", "content", "answer"})
    EXPECT_THAT(html, HasSubstr("&#34;&#39;&#62;&#60;x " + place + "&#62;{}&#38;"));
}

TEST_F(Page, RunsShareChartsAndTheOptionsThatDifferComeFirst) {
  const auto record = [](int rank) {
    return Json{{"options", {{"seed", 42}, {"optim", "sgd"}, {"lora_r", rank}}}, {"given", {"optim", "lora_r"}}};
  };
  const std::string html = page({run("a", two_steps, record(4)), run("b", two_steps, record(8))});
  EXPECT_EQ(count(html, "<svg"), 1);
  EXPECT_EQ(count(html, "<polyline"), 4);
  EXPECT_LT(html.find("lora_r"), html.find("<td>optim"));
  EXPECT_LT(html.find("<td>optim"), html.find("Defaults"));
  EXPECT_LT(html.find("Defaults"), html.find("<td>seed"));
}

TEST_F(Page, AMetricThatNeverChangesTakesNoChart) {
  const auto at = [](int rate) {
    return to_line({{"step", 1}, {"rate", rate}}) + "\n" + to_line({{"step", 2}, {"rate", rate}});
  };
  EXPECT_THAT(page({run("a", at(3)), run("b", at(3))}), AllOf(Not(HasSubstr("<svg")), HasSubstr("rate <b>3</b>")));
  EXPECT_EQ(count(page({run("a", at(3)), run("b", at(4))}), "<polyline"), 2);
}

TEST_F(Page, ThePlanStandsBesideTheFullestRank) {
  const Json plan = {{"host_bytes", 2048}, {"host_parts", {{"weights", 1024}, {"buffers", 1024}}}};
  const Json peaks = Json::array({{{"host_bytes", 1024}}, {{"host_bytes", 4096}}});
  EXPECT_THAT(page({run("out", two_steps, {{"planned_memory", {plan, plan}}, {"peak_memory", peaks}})}),
              AllOf(HasSubstr("ranks 0-1"), HasSubstr("(+100%)"), HasSubstr(R"("weights" style="width:25.00%")")));
}

TEST_F(Page, ALogThatIsCutShortEmptyOrOddStillHasAPage) {
  const Path killed = run("killed", two_steps + "{\"step\":3,\"loss\":null}\n[]\n{\"step\":4,\"lo");
  folder.write("killed/run.json", "{\"burnish_ver");
  folder.write("killed/completions.jsonl", "{\"step\":1,\"completion\":\"whole\"}\n{\"step\":2,\"compl");
  EXPECT_THAT(page({killed}), AllOf(HasSubstr("<td>3</td>"), HasSubstr("<b>1.5</b>"), HasSubstr("whole")));
  EXPECT_THAT(page({run("empty", "")}), Not(HasSubstr("<svg")));
  const std::string extremes = R"({"step":1,"a":0,"b":1e308,"c":5e-324})"
                               "\n"
                               R"({"step":1,"a":0,"b":-1e308,"c":0})";
  const std::string html =
      page({run("odd", extremes, {{"options", 3}, {"planned_memory", {1}}, {"peak_memory", {2}}})});
  EXPECT_EQ(count(html, "<svg"), 3);
  EXPECT_THAT(html, AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf"))));
  EXPECT_THAT([&] { return page({folder / "none"}); }, refuses("none", "metrics.jsonl"));
}

TEST_F(Page, ALongRunMakesASmallPageThatKeepsItsSpike) {
  std::string metrics;
  std::string completions;
  for (int step = 1; step <= 100'000; ++step) {
    const std::string start = "{\"step\":" + std::to_string(step);
    metrics += start + (step == 54'321 ? ",\"loss\":900}\n" : ",\"loss\":1}\n");
    completions += start + ",\"completion\":\"text\"}\n";
  }
  folder.write("out/completions.jsonl", completions);
  const std::string html = page({run("out", metrics)});
  EXPECT_LT(html.size(), 50'000);
  // The top of the axis, less its margin.
  EXPECT_EQ(count(html, ",18.4 "), 1);
  EXPECT_EQ(count(html, "<summary>Step"), 5);
  EXPECT_THAT(html, AllOf(HasSubstr("Step 1<"), HasSubstr("Step 100000<")));
}

}  // namespace
}  // namespace burnish::testing
