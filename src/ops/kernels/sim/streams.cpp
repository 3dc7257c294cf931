#include "ops/kernels/sim/streams.h"

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include <ATen/core/LegacyTypeDispatch.h>
#include <fmt/format.h>

#include "core/error.h"
#include "ops/kernels/sim/counts.h"
#include "ops/kernels/sim/memory.h"

namespace burnish::sim {
namespace {

/// As on CUDA, side streams come from a pool, in turn. The main stream is the first.
constexpr size_t stream_count = 9;

/// How much of each stream's work is known to be done.
struct Clock : std::array<int64_t, stream_count> {
  void learn(const Clock& other) { std::ranges::transform(*this, other, begin(), std::ranges::max); }
};

/// One piece of a stream's work.
struct Tick {
  size_t stream = 0;
  int64_t count = 0;

  [[nodiscard]] bool is_known_to(const Clock& clock) const { return clock[stream] >= count; }
};

/// From its first byte to its last.
std::string_view extent_of(const Tensor& x) {
  int64_t last = 0;
  for (int64_t i = 0; i < x.dim(); ++i) last += (x.size(i) - 1) * x.stride(i);
  return {static_cast<const char*>(x.const_data_ptr()), x.numel() == 0 ? 0 : (last + 1) * x.itemsize()};
}

bool overlap(std::string_view a, std::string_view b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

[[noreturn]] void report_race(std::string_view what) {
  throw Error(fmt::format("a wait is missing on sim: {}.", what),
              "This is a fault in Burnish, and would give wrong numbers on CUDA. Please report it.");
}

struct Timeline {
  struct Use {
    Tick tick;
    std::string_view memory;
    Access access;
    bool is_freed = false;
  };
  struct Upload {
    Tick tick;
    Tensor source;
    size_t hash;
  };
  struct Download {
    Tick tick;
    Tensor landing;
    Tensor content;
  };

  Tick launch() {
    Clock& clock = streams[current];
    clock.learn(host);
    if (clock[0] < streams[0][0]) report_race("a side stream starts work without waiting for the main one");
    return {current, ++clock[current]};
  }

  void deliver(const Clock& known) {
    const at::AutoDispatchBelowADInplaceOrView unrecorded;
    std::erase_if(downloads, [&](const Download& download) {
      if (download.tick.is_known_to(known)) download.landing.copy_(download.content);
      return download.tick.is_known_to(known);
    });
  }

  void host_learns(const Clock& clock) {
    count_synchronisation();
    host.learn(clock);
    bool has_changed = false;
    std::erase_if(uploads, [&](const Upload& upload) {
      if (!upload.tick.is_known_to(host)) return false;
      has_changed = has_changed || upload.hash != std::hash<std::string_view>()(extent_of(upload.source));
      return true;
    });
    deliver(host);
    if (has_changed) report_race("the host has changed the source of an upload that was under way");
  }

  std::array<Clock, stream_count> streams{};
  Clock host{};
  size_t current = 0;
  size_t last_handed_out = 0;
  /// Those of side streams, until the main one has waited for them.
  std::vector<Use> uses;
  std::vector<Upload> uploads;
  std::vector<Download> downloads;
};

/// Never destroyed, because tensors may be freed during exit.
Timeline& timeline() {
  thread_local Timeline* const own = [] {
    static std::mutex mutex;
    static auto* const all = new std::deque<Timeline>;
    const std::scoped_lock lock(mutex);
    return &all->emplace_back();
  }();
  return *own;
}

c10::Stream stream_at(size_t index) { return c10::Stream(c10::Stream::UNSAFE, label, static_cast<int64_t>(index)); }

/// An event is the clock of the stream on which it was recorded.
struct Guard final : c10::impl::NoOpDeviceGuardImpl<c10::kPrivateUse1> {
  [[nodiscard]] c10::Device getDevice() const override { return label; }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device) const override { return label; }
  [[nodiscard]] c10::Stream getStream(c10::Device) const noexcept override { return stream_at(timeline().current); }
  [[nodiscard]] c10::Stream getNewStream(c10::Device, int) const override {
    size_t& last = timeline().last_handed_out;
    last = last % (stream_count - 1) + 1;
    return stream_at(last);
  }
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return stream_at(std::exchange(timeline().current, stream.id()));
  }
  void record(void** event, const c10::Stream& stream, c10::DeviceIndex, c10::EventFlag) const override {
    if (*event == nullptr) *event = new Clock;
    *static_cast<Clock*>(*event) = timeline().streams[stream.id()];
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) timeline().streams[stream.id()].learn(*static_cast<Clock*>(event));
  }
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) timeline().host_learns(*static_cast<Clock*>(event));
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override { delete static_cast<Clock*>(event); }
};

}  // namespace

const c10::impl::DeviceGuardImplInterface* device_guard() {
  static const auto* const guard = new Guard;
  return guard;
}

void touch(const Tensor& x, Access access) {
  if (!x.defined() || !x.is_privateuseone()) return;
  count_use(x);
  Timeline& line = timeline();
  const Tick tick = line.launch();
  std::erase_if(line.uses, [&](const Timeline::Use& use) {
    return use.tick.is_known_to(line.streams[0]) || use.tick.is_known_to(line.host);
  });
  const std::string_view memory = extent_of(x);
  for (const Timeline::Use& use : line.uses) {
    const bool meets = overlap(use.memory, memory) && (access == Access::write || use.access == Access::write);
    if (use.tick.is_known_to(line.streams[tick.stream]) || !(meets || use.is_freed)) continue;
    const char* const what =
        use.is_freed ? "a tensor was freed while a side stream used it" : "two streams work on one tensor at once";
    line.uses.clear();
    report_race(what);
  }
  if (tick.stream != 0) line.uses.push_back({tick, memory, access});
}

void wait_for_stream() { timeline().host_learns(timeline().streams[timeline().current]); }

void begin_upload(const Tensor& host) {
  Timeline& line = timeline();
  const Tick tick = line.launch();
  line.deliver(line.streams[tick.stream]);
  line.uploads.push_back({tick, host, std::hash<std::string_view>()(extent_of(host))});
}

void begin_download(const Tensor& host) {
  Timeline& line = timeline();
  line.downloads.push_back({line.launch(), host, host.clone()});
  host.is_floating_point() ? host.fill_(NAN) : host.fill_(host.dtype() == at::kByte ? 255 : -1);
}

void forget_memory(const void* begin, int64_t bytes) {
  for (Timeline::Use& use : timeline().uses)
    use.is_freed = use.is_freed || overlap(use.memory, {static_cast<const char*>(begin), static_cast<size_t>(bytes)});
}

}  // namespace burnish::sim
