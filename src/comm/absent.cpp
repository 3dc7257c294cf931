#include <stdexcept>

#include "comm/device_link.h"

namespace burnish {

std::shared_ptr<DeviceLink> connect_nccl(const Group& /*group*/, const Patience& /*patience*/) {
  throw std::logic_error("a build without CUDA links no GPUs");
}

}  // namespace burnish
