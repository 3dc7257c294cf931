// The GPU's row kernels, run by teams of real threads. The host's backend has teams of one, which cannot race.

#include <barrier>
#include <numeric>
#include <thread>

#include <gmock/gmock.h>

#include "ops/forwarding_backend.h"
#include "ops/kernels/gpu/kernels.h"
#include "ops/kernels/self_check.h"

namespace burnish {
namespace {

struct ThreadTeam {
  using Sum = float;
  static constexpr int held = 1;

  [[nodiscard]] int member() const { return index; }
  [[nodiscard]] int size() const { return static_cast<int>(values.size()); }
  [[nodiscard]] float sum(float x) const { return reduce(x, 0, std::plus<>()); }
  [[nodiscard]] float max(float x) const { return reduce(x, -INFINITY, ::fmaxf); }

  template <class Combine>
  [[nodiscard]] float reduce(float x, float start, Combine combine) const {
    values[index] = x;
    meeting->arrive_and_wait();
    const float result = std::accumulate(values.begin(), values.end(), start, combine);
    meeting->arrive_and_wait();
    return result;
  }

  int index;
  std::span<float> values;
  std::barrier<>* meeting;
};

class TeamBackend final : public testing::ForwardingBackend {
 public:
  void for_rows(const gpu::RowKernel& kernel, gpu::Format format, int64_t rows, int packs) const override {
    const auto run = [&]<class Kernel>(const Kernel& one) {
      // As on a GPU, a row that is held in registers has a member for each pack, up to a warp.
      const int needed = static_cast<int>(std::bit_ceil(static_cast<unsigned>(packs)));
      const int size = Kernel::rows == gpu::Rows::held ? std::clamp(needed, 8, gpu::most_held_packs) : 8;
      std::vector<float> values(size);
      std::barrier<> meeting(size);
      const auto work = [&](int member) {
        gpu::with_pack(format, [&](auto type) {
          for (uint32_t row = 0; row < rows; ++row) one(type, ThreadTeam{member, values, &meeting}, row);
        });
      };
      std::vector<std::jthread> members(size);
      for (int member = 0; member < size; ++member) members[member] = std::jthread(work, member);
    };
    std::visit(run, kernel);
    used.set(kernel.index());
  }

  mutable std::bitset<std::variant_size_v<gpu::RowKernel>> used;
};

TEST(Teams, EveryRowKernelMatchesItsPlainTwin) {
  const TeamBackend backend;
  for (const KernelCheck& check : check_kernels(*gpu::kernels_for(backend), at::kCPU, at::kBFloat16))
    EXPECT_EQ(check.fault, "") << check.name;
  EXPECT_TRUE(backend.used.all()) << backend.used;
}

}  // namespace
}  // namespace burnish
