#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "comm/group.h"

namespace burnish {

/// Moves a group's tensors from device to device, without the host. Each call is as in Group, starts after the work in
/// the device's current queue, and returns what makes later work wait for it.
class DeviceLink {
 public:
  virtual ~DeviceLink() = default;

  virtual std::function<void()> all_gather(const std::vector<at::Tensor>& parts) = 0;
  virtual std::function<void()> reduce_scatter(const std::vector<at::Tensor>& parts) = 0;
};

}  // namespace burnish
