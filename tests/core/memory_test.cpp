
#include "core/os/memory.h"

#include "support/files.h"

namespace burnish {
namespace {

TEST(Memory, TheTightestLimitOfAContainerCounts) {
  const testing::TempFolder root;
  root.write("proc/meminfo", "MemTotal: 4000 kB\nMemAvailable: 1000 kB\n");
  EXPECT_EQ(available_memory(root.path()), 1'024'000);

  root.write("proc/self/cgroup", "0::/jobs/mine\n");
  root.write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
  EXPECT_EQ(available_memory(root.path()), 1'024'000);
  root.write("sys/fs/cgroup/jobs/memory.max", "900000\n");
  root.write("sys/fs/cgroup/jobs/memory.stat", "file 700000\nanon 100000\n");
  EXPECT_EQ(available_memory(root.path()), 800'000);

  root.write("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/hidden\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "500000\n");
  EXPECT_EQ(available_memory(root.path()), 500'000);
}

}  // namespace
}  // namespace burnish
