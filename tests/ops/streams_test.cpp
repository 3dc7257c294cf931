// A wait that is missing fails on the simulated device.

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <gmock/gmock.h>

#include "core/error.h"
#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/kernels.h"
#include "ops/kernels/sim/device.h"
#include "ops/transfers.h"

namespace burnish {
namespace {

auto races(const char* words) { return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(words)); }

struct Streams : ::testing::Test {
  [[nodiscard]] SideStream::Mark fill_room() const {
    return side.run([&] { room.copy_(source, /*non_blocking=*/true); });
  }

  const at::Device device = sim::device();
  const Tensor source = at::arange(8, at::kFloat).view({1, 8});
  Tensor room = at::zeros({1, 8}, device);
  SideStream side{device};
};

TEST_F(Streams, AnUploadMustBeJoinedBeforeAnyKernelReadsIt) {
  const auto own = gpu::kernels_for(gpu::host_backend());
  const Tensor gain = at::ones({8}, device);
  const Tensor out = at::zeros({1, 1}, device);
  const std::vector<Product> square = {{room, room.t()}};
  const std::vector<std::function<void()>> readers = {[&] { std::ignore = room + 1; },
                                                      [&] { std::ignore = own->normalize(room, gain, {}, {1e-2}); },
                                                      [&] { own->multiply(out, square, Into::overwrite); }};
  for (const auto& read : readers) {
    std::ignore = fill_room();
    EXPECT_THAT(read, races("two streams"));
    fill_room().join();
    read();
  }
  EXPECT_TRUE(room.cpu().equal(source));
}

TEST_F(Streams, ADownloadArrivesOnceItIsWaitedFor) {
  room.fill_(2);
  const auto [landing, landed] = side.download(room);
  std::ignore = room + 1;
  EXPECT_TRUE(landing.isnan().all().item<bool>());
  EXPECT_TRUE(landing.to(device).cpu().isnan().all().item<bool>());
  landed.wait();
  EXPECT_TRUE(landing.eq(2).all().item<bool>());

  const auto [again, joined] = side.download(room);
  joined.join();
  EXPECT_TRUE(again.to(device).cpu().eq(2).all().item<bool>());
}

TEST_F(Streams, WhatIsUnderWayMayNotBeChangedOrFreed) {
  std::ignore = side.download(room);
  EXPECT_THAT([&] { room.zero_(); }, races("two streams"));

  const SideStream::Mark copied = fill_room();
  source.add_(1);
  EXPECT_THAT([&] { copied.wait(); }, races("changed the source"));

  std::ignore = fill_room();
  room.reset();
  EXPECT_THAT([&] { std::ignore = at::zeros({1}, device); }, races("freed"));
}

TEST_F(Streams, ASideStreamMustWaitForTheMainOne) {
  const c10::StreamGuard guard(c10::impl::VirtualGuardImpl(device.type()).getNewStream(device));
  EXPECT_THAT([&] { room.zero_(); }, races("without waiting"));
}

}  // namespace
}  // namespace burnish
