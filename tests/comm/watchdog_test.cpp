#include "comm/watchdog.h"

#include <atomic>
#include <future>

#include <gtest/gtest.h>

namespace burnish {
namespace {

using namespace std::chrono_literals;

class Watched : public ::testing::Test {
 protected:
  Watchdog start(std::chrono::milliseconds timeout) {
    return {timeout, [this] { return is_broken ? "connection lost" : ""; },
            [this](const std::string& text) { told.set_value(text); }};
  }

  std::atomic<bool> is_broken = false;
  std::promise<std::string> told;
  std::future<std::string> failure = told.get_future();
};

TEST_F(Watched, AStalledTransferIsReported) {
  Watchdog watchdog = start(100ms);
  watchdog.watch([] { return true; });
  watchdog.watch([] { return false; });
  EXPECT_EQ(failure.get(), "a transfer has not ended within 0.1 s");
}

TEST_F(Watched, AnErrorIsReportedAtOnce) {
  const Watchdog watchdog = start(1h);
  is_broken = true;
  EXPECT_EQ(failure.get(), "connection lost");
}

TEST_F(Watched, TransfersThatEndAndIdleTimeAreNoFailure) {
  Watchdog watchdog = start(1ms);
  watchdog.watch([] { return true; });
  EXPECT_EQ(failure.wait_for(300ms), std::future_status::timeout);
}

}  // namespace
}  // namespace burnish
