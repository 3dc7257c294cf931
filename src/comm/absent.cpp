#include <stdexcept>

#include "comm/nccl.h"

namespace burnish {

std::unique_ptr<Nccl> load_nccl() { throw std::logic_error("a build without CUDA links no GPUs"); }

}  // namespace burnish
