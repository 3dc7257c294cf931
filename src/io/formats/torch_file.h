#pragma once

#include <memory>
#include <vector>

#include "io/formats/stored_tensor.h"

namespace burnish {

/// The tensors of a state dict that torch.save wrote, in its zip format or the one before. Nothing in the file is run.
/// Throws InputError when it is damaged or holds anything else.
std::vector<StoredTensor> list_torch_file(const std::shared_ptr<const InputFile>& file);

}  // namespace burnish
