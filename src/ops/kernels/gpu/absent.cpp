#include <stdexcept>

#include "ops/kernels/gpu/device.h"

namespace burnish::gpu {
namespace {

[[noreturn]] void refuse() { throw std::logic_error("a build without CUDA uses no GPU"); }

}  // namespace

bool is_built() { return false; }
int count() { return 0; }
Description describe(int /*index*/) { refuse(); }
void select(int /*index*/) { refuse(); }
at::Device selected() { refuse(); }
int64_t available_bytes() { refuse(); }
int64_t peak_bytes() { refuse(); }
void synchronize() { refuse(); }
std::function<void()> capture(const std::function<void()>& /*work*/) { refuse(); }
Tensor pinned(int64_t /*count*/, DType /*dtype*/) { refuse(); }
const Backend& cuda_backend() { refuse(); }

}  // namespace burnish::gpu
