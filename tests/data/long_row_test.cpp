#include <fstream>

#include <malloc.h>

#include "tiny_model.h"

namespace burnish::testing {
namespace {

/// A line of /proc/self/status, in bytes.
int64_t memory_under(const std::string& name) {
  std::ifstream status("/proc/self/status");
  int64_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == name) status >> kilobytes;
  }
  return kilobytes << 10;
}

using LongRows = RowsTest;

TEST_F(LongRows, TakeAFewTimesTheirSizeInMemory) {
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizer holds on to freed memory";
#endif
  // Otherwise glibc keeps freed blocks of up to 32 MiB, and the peak depends on what ran before.
  ::mallopt(M_MMAP_THRESHOLD, 128 << 10);
  // This gives a token for each byte, which is the worst case.
  real_tokenizer = golden_path("models/tokenizer");
  constexpr int64_t size = 24 << 20;
  {
    std::string row = R"({"text": ")";
    while (std::ssize(row) < size) row += "the keeper of the light is on the stairs and in the rain ";
    options.splits = {.dataset_name = {folder.write("long.jsonl", row + R"("})")},
                      .dataset_cache_dir = folder / "cache"};
  }
  const Formatter ready = formatter();
  ::malloc_trim(0);
  // Resets the peak.
  std::ofstream("/proc/self/clear_refs") << "5";
  const int64_t before = memory_under("VmRSS:");
  EXPECT_EQ(load_sft_data(options, ready, {}).train.token_count(), 1024);
  EXPECT_LT(memory_under("VmHWM:") - before, 12 * size);
}

}  // namespace
}  // namespace burnish::testing
