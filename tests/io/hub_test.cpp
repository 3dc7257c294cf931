#include "io/hub/hub.h"

#include <algorithm>
#include <cstdlib>
#include <future>
#include <set>

#include "support/files.h"
#include "support/hub_server.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::Mischief;
using ::testing::Not;
using testing::refuses;
using testing::SeenRequest;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

std::set<std::string> names_in(const Path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_directory()) names.insert(entry.path().lexically_relative(folder).string());
  }
  return names;
}

class Hub : public ::testing::Test {
 protected:
  Hub() {
    for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN",
                             "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
                             "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"}) {
      ::unsetenv(name);
    }
    ::setenv("HF_HOME", home.path().c_str(), 1);
    ::setenv("HF_ENDPOINT", (server.endpoint() + "/").c_str(), 1);
    for (int i = 0; weights.size() < 100'000; ++i) weights += std::to_string(i);
    server.files = {{"config.json", "hello\n"}, {"tokenizer.json", "{}"}, {"model.safetensors", weights}};
  }

  static Path fetch(const ModelRequest& request = {.name = "org/model"}) {
    HubSettings settings = HubSettings::from_environment();
    settings.first_pause = 1ms;
    settings.timeout_when_cached = 1s;
    return model_folder(request, settings);
  }

  /// Plays a trick on the first `times` requests whose path has this part.
  void misbehave(const std::string& part, const Mischief& trick, int times = 1000) {
    server.mischief = [=](const SeenRequest& request) mutable {
      return request.path.find(part) != std::string::npos && times-- > 0 ? trick : Mischief{};
    };
  }

  std::vector<std::string> ranges_asked_of_store() {
    std::vector<std::string> ranges;
    for (const SeenRequest& request : server.take_requests()) {
      if (request.path.starts_with("/store/")) ranges.push_back(request.range);
    }
    return ranges;
  }

  void leave_partial_weights(std::string_view content) const {
    home.write("hub/models--org--model/blobs/" + server.blob_id("model.safetensors") + ".incomplete", content);
  }

  testing::TempFolder home;
  testing::HubServer server;
  std::string weights;
  Path repository = home / "hub/models--org--model";
};

TEST_F(Hub, AFolderIsUsedAsItIsAndAMissingPathIsNoDownload) {
  EXPECT_EQ(model_folder({.name = home.path()}), home.path());
  for (const char* name : {"./model", "../model", "/org/model", "~/model", "a/b/c", "model/", "my model", ""}) {
    EXPECT_THAT([&] { fetch({.name = name}); }, refuses("there is no folder")) << name;
  }
  EXPECT_THAT([&] { fetch({.name = home.write("org/file", "")}); }, refuses("is a file"));

  const Path before = fs::current_path();
  fs::current_path(home.path());
  EXPECT_THAT([] { fetch(); }, refuses("there is no folder \"org/model\""));
  fs::current_path(before);
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Hub, FillsTheStandardCacheWithOnlyWhatIsNeeded) {
  for (const char* name : {"pytorch_model.bin", "consolidated.safetensors", "onnx/model.onnx", "modeling.py",
                           "additional_chat_templates/tool use.jinja"}) {
    server.files[name] = name;
  }
  const Path folder = model_folder({.name = "org/model"});
  EXPECT_EQ(folder, repository / "snapshots" / server.commit);
  EXPECT_THAT(names_in(folder), ElementsAre("additional_chat_templates/tool use.jinja", "config.json",
                                            "model.safetensors", "tokenizer.json"));
  EXPECT_EQ(read_file(folder / "model.safetensors"), weights);
  // What `git hash-object` gives for "hello\n".
  EXPECT_EQ(fs::read_symlink(folder / "config.json"), "../../blobs/ce013625030ba8dba906f756967f9e9ca394464a");
  EXPECT_EQ(read_file(repository / "refs/main"), server.commit);
  EXPECT_TRUE(fs::exists(repository / ".no_exist" / server.commit / "adapter_config.json"));
}

TEST_F(Hub, WeightsWaitUntilTheyAreAskedFor) {
  EXPECT_THAT(names_in(fetch({.name = "org/model", .with_weights = false})),
              ElementsAre("config.json", "tokenizer.json"));
  std::vector<int64_t> reports;
  fetch({.name = "org/model", .progress = [&](std::string_view file, int64_t done, int64_t total) {
           EXPECT_EQ(file, "model.safetensors");
           EXPECT_EQ(total, weights.size());
           reports.push_back(done);
         }});
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(std::ranges::count(reports, std::ssize(weights)), 1);
}

TEST_F(Hub, FetchesTheShardsThatTheIndexNames) {
  server.files = {{"config.json", "{}"}, {"a.safetensors", "a"}, {"b.safetensors", "b"}, {"unused.safetensors", "c"}};
  server.files["model.safetensors.index.json"] = R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})";
  EXPECT_THAT(names_in(fetch()),
              ElementsAre("a.safetensors", "b.safetensors", "config.json", "model.safetensors.index.json"));
}

TEST_F(Hub, FetchesPicklesWhenThereAreNoSafetensors) {
  server.files = {{"config.json", "{}"}, {"pytorch_model.bin", "a"}, {"training_args.bin", "b"}};
  EXPECT_THAT(names_in(fetch()), ElementsAre("config.json", "pytorch_model.bin"));
}

TEST_F(Hub, FetchesAnAdapter) {
  server.files = {{"adapter_config.json", "{}"}, {"adapter_model.safetensors", "a"}, {"training_args.bin", "b"}};
  EXPECT_THAT(names_in(fetch()), ElementsAre("adapter_config.json", "adapter_model.safetensors"));
}

TEST_F(Hub, NamesFromTheServerStayInsideTheCache) {
  server.files = {{"config.json", "{}"}, {"additional_chat_templates/../../escaped.jinja", "x"}};
  server.files["model.safetensors.index.json"] = R"({"weight_map": {"x": "../escaped.safetensors"}})";
  EXPECT_THAT([] { fetch(); }, refuses("../escaped.safetensors", "inside"));

  server.commit = std::string(40, 'b');
  server.page_size = 0;
  server.files["tokenizer.json"] = "{}";
  misbehave("tokenizer.json", {.status = 200, .headers = {{"ETag", "../escaped"}}, .body = "{}"});
  EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(HasSubstr("no usable size and hash")));
  misbehave("/api/", {.status = 200, .body = R"({"sha": "../escaped", "siblings": []})"});
  EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(HasSubstr("did not answer with the files")));
  EXPECT_THAT(names_in(home.path()), ::testing::Each(Not(HasSubstr("escaped"))));
}

TEST_F(Hub, RefusalsNameCauseAndRemedy) {
  EXPECT_THAT([] { fetch({.name = "org/other"}); }, refuses("\"org/other\"", "private", "HF_TOKEN"));
  EXPECT_THAT([] { fetch({.name = "org/model", .revision = "v9"}); }, refuses("no revision \"v9\""));
  EXPECT_THAT([] { fetch({.name = "org/model", .revision = "../x"}); }, refuses("not a revision"));
  EXPECT_THAT(server.take_requests(), SizeIs(2));

  misbehave("/resolve/", {.status = 403, .headers = {{"X-Error-Code", "GatedRepo"}}});
  EXPECT_THAT([] { fetch(); }, refuses("gated", "Accept its terms", "HF_TOKEN"));
  server.commit = std::string(40, 'b');
  server.files = {{"model.gguf", "x"}};
  EXPECT_THAT([] { fetch(); }, refuses("neither config.json", "GGUF"));
}

TEST_F(Hub, FollowsALegacyNameAndTakesAnyRevision) {
  EXPECT_EQ(fetch({.name = "model"}), home / "hub/models--model/snapshots" / server.commit);
  fetch({.name = "org/model", .revision = "refs/pr/1"});
  fetch({.name = "org/model", .revision = server.commit});
  EXPECT_THAT(names_in(repository / "refs"), ElementsAre("refs/pr/1"));
}

TEST_F(Hub, TheTokenGoesToTheEndpointAndNowhereElse) {
  home.write("token", "from-file\r\n");
  EXPECT_EQ(HubSettings::from_environment().token, "from-file");
  ::setenv("HF_TOKEN", "secret\n", 1);
  fetch({.name = "model"});
  const auto requests = server.take_requests();
  ASSERT_EQ(requests.back().path, "/store/model.safetensors");
  for (const SeenRequest& request : requests) {
    EXPECT_EQ(request.authorization, request.path.starts_with("/store/") ? "" : "Bearer secret") << request.path;
  }

  for (const int status : {401, 500}) {
    misbehave("/store/", {.status = status, .headers = {{"X-Error-Message", "secret"}}, .body = "secret"});
    EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(AllOf(Not(HasSubstr("secret")), Not(HasSubstr("signed")))));
  }
}

TEST_F(Hub, AWarmCacheCostsOneRequestAndANewCommitOnlyItsChanges) {
  const Path first = fetch();
  server.take_requests();
  EXPECT_EQ(fetch(), first);
  EXPECT_THAT(server.take_requests(), SizeIs(1));

  server.commit = std::string(40, 'b');
  server.files["config.json"] = "changed";
  EXPECT_EQ(read_file(fetch() / "config.json"), "changed");
  EXPECT_THAT(ranges_asked_of_store(), IsEmpty());
  EXPECT_EQ(read_file(first / "config.json"), "hello\n");
}

TEST_F(Hub, AWholeCacheStandsInForAHubThatIsDownOrSilent) {
  const Path folder = fetch();
  server.take_requests();
  for (const Mischief& trick : {Mischief{.status = 503}, Mischief{.hang = true}}) {
    misbehave("/", trick);
    EXPECT_EQ(fetch(), folder);
    EXPECT_THAT(server.take_requests(), SizeIs(1));
  }
  server.stop();
  EXPECT_EQ(fetch(), folder);
  fs::remove(folder / "model.safetensors");
  EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(HasSubstr("the request to " + server.endpoint())));
}

TEST_F(Hub, OfflineSendsNothing) {
  const Path folder = fetch({.name = "org/model", .with_weights = false});
  server.take_requests();
  ::setenv("HF_HUB_OFFLINE", "TRUE", 1);
  EXPECT_EQ(fetch({.name = "org/model", .with_weights = false}), folder);
  EXPECT_THAT([] { fetch(); }, refuses("no whole copy", "HF_HUB_OFFLINE"));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Hub, ABusyHubIsAskedAgainButNotForever) {
  misbehave("/api/", {.status = 503});
  EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(HasSubstr("status 503")));
  EXPECT_THAT(server.take_requests(), SizeIs(HubSettings{}.attempts));
  misbehave("/store/", {.status = 429, .body = "not weights"}, 3);
  EXPECT_EQ(read_file(fetch() / "model.safetensors"), weights);
}

TEST_F(Hub, WaitsAsLongAsItsRateLimitSays) {
  std::vector<int64_t> pauses;
  const ModelRequest request{.name = "org/model", .progress = [&](std::string_view, int64_t done, int64_t total) {
                               if (total == hub_pause) pauses.push_back(done);
                             }};
  misbehave("/api/", {.status = 429, .headers = {{"RateLimit", R"("pages";r=90;t=200, "api";r=0;t=1)"}}}, 1);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(read_file(fetch(request) / "model.safetensors"), weights);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 2s);
  EXPECT_THAT(pauses, ElementsAre(2));
}

TEST_F(Hub, AWaitOfHoursIsAnErrorThatNamesIt) {
  for (const auto& header : {std::pair("RateLimit", R"("api";r=0;t=7199)"), std::pair("Retry-After", "7200")}) {
    misbehave("/api/", {.status = 429, .headers = {header}});
    EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(AllOf(HasSubstr("in 7,200 seconds"), HasSubstr("HF_TOKEN"))));
    EXPECT_THAT(server.take_requests(), SizeIs(1));
  }
}

TEST_F(Hub, FilesComeFromEveryPageOfTheTreeOrFromAMirrorWithoutOne) {
  for (char letter = 'a'; letter < 'i'; ++letter) server.files[std::string(1, letter) + ".md"] = "";
  for (const size_t page_size : {1, 4, 11, 0}) {
    server.page_size = page_size;
    ++server.commit[0];
    EXPECT_THAT(names_in(fetch()), ElementsAre("config.json", "model.safetensors", "tokenizer.json")) << page_size;
  }
}

TEST_F(Hub, AFileWithoutAHashIsNeverDownloaded) {
  server.page_size = 0;
  misbehave("config.json", {.status = 200, .headers = {{"ETag", R"("5f3a-1c")"}}, .body = "hello\n"});
  EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(HasSubstr("could not be checked")));
  EXPECT_FALSE(fs::exists(repository / "snapshots" / server.commit / "config.json"));
}

TEST_F(Hub, ACachedFileThatIsNotTheListedOneIsFetchedAgain) {
  const Path file = fetch() / "config.json";
  fs::remove(file);
  fs::create_symlink(home.write("hub/models--org--model/blobs/5f3a-1c", "jello\n"), file);
  EXPECT_EQ(read_file(fetch() / "config.json"), "hello\n");
  fs::resize_file(file, 2);
  EXPECT_EQ(read_file(fetch() / "config.json"), "hello\n");
}

TEST_F(Hub, AJobsOwnCacheAndTokenBeatTheEnvironments) {
  ::setenv("HF_TOKEN", "other", 1);
  override_hub_settings(home / "own", "secret\n");
  const Path folder = fetch();
  override_hub_settings("", "");
  EXPECT_EQ(folder, home / "own/models--org--model/snapshots" / server.commit);
  EXPECT_EQ(server.take_requests().at(0).authorization, "Bearer secret");
}

TEST_F(Hub, ADownloadResumesAsLongAsItGainsBytes) {
  leave_partial_weights(weights.substr(0, 500));
  misbehave("/store/", {.cut_after = 10'000});
  EXPECT_EQ(read_file(fetch() / "model.safetensors"), weights);
  const auto ranges = ranges_asked_of_store();
  ASSERT_THAT(ranges, SizeIs(10));
  EXPECT_EQ(ranges[0], "bytes=500-");
  EXPECT_EQ(ranges[9], "bytes=90500-");
}

TEST_F(Hub, AServerWithoutRangesStartsOver) {
  leave_partial_weights(weights.substr(0, 500));
  misbehave("/store/", {.ignore_range = true});
  EXPECT_EQ(read_file(fetch() / "model.safetensors"), weights);
  EXPECT_THAT(ranges_asked_of_store(), SizeIs(1));
}

TEST_F(Hub, ADamagedPartFromAnEarlierRunIsFetchedAnew) {
  leave_partial_weights("junk");
  EXPECT_EQ(read_file(fetch() / "model.safetensors"), weights);
  EXPECT_THAT(ranges_asked_of_store(), ElementsAre("bytes=4-", ""));
}

TEST_F(Hub, WrongBytesNeverEnterTheCache) {
  for (const std::string file : {"config.json", "model.safetensors"}) {
    misbehave(file, {.corrupt = true});
    EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(AllOf(HasSubstr(file), HasSubstr("wrong hash"))));
    EXPECT_FALSE(fs::exists(repository / "blobs" / server.blob_id(file)));
  }
  misbehave("/store/", {.status = 200, .body = weights + "more"});
  EXPECT_THAT([] { fetch(); }, ThrowsMessage<Error>(HasSubstr("longer than announced")));
  EXPECT_FALSE(fs::exists(repository / "refs/main"));
}

TEST_F(Hub, JobsThatStartTogetherDownloadOnce) {
  std::vector<std::future<Path>> jobs(4);
  for (auto& job : jobs) job = std::async(std::launch::async, [] { return fetch(); });
  for (auto& job : jobs) EXPECT_EQ(read_file(job.get() / "model.safetensors"), weights);
  EXPECT_THAT(ranges_asked_of_store(), SizeIs(1));
}

TEST_F(Hub, RequestsGoThroughTheProxy) {
  testing::HubServer proxy;
  proxy.mischief = [](const SeenRequest&) { return Mischief{.status = 407}; };
  ::setenv("HTTP_PROXY", proxy.endpoint().c_str(), 1);
  EXPECT_THROW(fetch(), Error);
  EXPECT_THAT(proxy.take_requests(), SizeIs(1));
  EXPECT_THAT(server.take_requests(), IsEmpty());
  ::setenv("NO_PROXY", "127.0.0.1", 1);
  EXPECT_EQ(read_file(fetch() / "config.json"), "hello\n");
}

TEST_F(Hub, TheMostSpecificVariableNamesTheCache) {
  ::setenv("XDG_CACHE_HOME", "/xdg", 1);
  EXPECT_EQ(HubSettings::from_environment().cache, home / "hub");
  ::unsetenv("HF_HOME");
  ::setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  EXPECT_EQ(HubSettings::from_environment().cache, "/xdg/huggingface/hub");
  ::setenv("HF_HUB_CACHE", "/models", 1);
  EXPECT_EQ(HubSettings::from_environment().cache, "/models");
  ::setenv("HF_ENDPOINT", "file:///models", 1);
  EXPECT_THAT(HubSettings::from_environment, refuses("HF_ENDPOINT"));
}

}  // namespace
}  // namespace burnish
