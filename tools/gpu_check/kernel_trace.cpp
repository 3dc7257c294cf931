// The CUDA driver loads this library into a program when CUDA_INJECTION64_PATH names it. It writes a line for each
// kernel to the file that BURNISH_TRACE names: the start and the end in nanoseconds, and the name.

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include <cupti_activity.h>
#include <cxxabi.h>

namespace {

constexpr size_t buffer_bytes = 1 << 22;

FILE* trace = nullptr;

const char* readable(const char* symbol) {
  static std::map<std::string, const char*> names;
  const auto [entry, is_new] = names.try_emplace(symbol);
  if (is_new) entry->second = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
  return entry->second != nullptr ? entry->second : entry->first.c_str();
}

void CUPTIAPI give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = new uint8_t[buffer_bytes];
  *size = buffer_bytes;
  *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/, size_t used) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel10*>(record);
    std::fprintf(trace, "%lu %lu %s\n", kernel.start, kernel.end, readable(kernel.name));
  }
  std::fflush(trace);
  delete[] buffer;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the driver looks for this name.
extern "C" int InitializeInjection() {
  const char* const file = std::getenv("BURNISH_TRACE");
  trace = file != nullptr ? std::fopen(file, "w") : nullptr;
  if (trace == nullptr || cuptiActivityRegisterCallbacks(give_buffer, take_buffer) != CUPTI_SUCCESS) return 0;
  // Burnish exits without running handlers, so the records are fetched as they come.
  std::thread([] {
    while (cuptiActivityFlushAll(0) == CUPTI_SUCCESS) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }).detach();
  return cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS ? 1 : 0;
}
