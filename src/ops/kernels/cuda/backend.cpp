#include "ops/kernels/gpu/backend.h"

#include <algorithm>

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/Exceptions.h>
#include <c10/cuda/CUDAStream.h>

#include "core/error.h"
#include "ops/kernels/cuda/attention.h"
#include "ops/kernels/cuda/launch.h"
#include "ops/kernels/gpu/device.h"
#include "ops/transfers.h"

namespace burnish::gpu {
namespace {

cudaDataType type_of(const Gemm::Operand& operand) {
  const DType type = operand.tensor.scalar_type();
  return type == at::kFloat ? CUDA_R_32F : type == at::kHalf ? CUDA_R_16F : CUDA_R_16BF;
}

cublasOperation_t operation_of(const Gemm::Operand& operand) { return operand.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

void multiply_one(const Gemm& gemm) {
  const auto& [m, n, k, a, b, c, adds] = gemm;
  const float alpha = 1;
  const float beta = adds ? 1 : 0;
  TORCH_CUDABLAS_CHECK(cublasGemmEx_64(at::cuda::getCurrentCUDABlasHandle(), operation_of(a), operation_of(b), m, n, k,
                                       &alpha, a.tensor.const_data_ptr(), type_of(a), a.leading,
                                       b.tensor.const_data_ptr(), type_of(b), b.leading, &beta, c.tensor.data_ptr(),
                                       type_of(c), c.leading, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

/// cuBLAS cannot check addresses that it finds on the device, and its grouped product has one type throughout.
bool can_be_grouped(const Gemm& gemm) {
  const auto is_aligned = [](const Gemm::Operand& operand) {
    return reinterpret_cast<uintptr_t>(operand.tensor.const_data_ptr()) % 16 == 0 && operand.leading % 8 == 0;
  };
  return is_aligned(gemm.a) && is_aligned(gemm.b) && is_aligned(gemm.c) && type_of(gemm.a) == type_of(gemm.c);
}

/// Returns false, having done nothing, when this GPU has no such product.
bool multiply_grouped(std::span<const Gemm> gemms) {
  const auto each = [&](const auto& field) {
    std::vector<decltype(field(gemms[0]))> values(gemms.size());
    std::ranges::transform(gemms, values.begin(), field);
    return values;
  };
  const auto sizes = [&](int64_t Gemm::* size) {
    return each([=](const Gemm& gemm) { return static_cast<int>(gemm.*size); });
  };
  const auto operations = [&](Gemm::Operand Gemm::* operand) {
    return each([=](const Gemm& gemm) { return operation_of(gemm.*operand); });
  };
  const auto leadings = [&](Gemm::Operand Gemm::* operand) {
    return each([=](const Gemm& gemm) { return static_cast<int>((gemm.*operand).leading); });
  };
  std::vector<int64_t> addresses;
  for (const auto operand : {&Gemm::a, &Gemm::b, &Gemm::c}) {
    for (const Gemm& gemm : gemms) addresses.push_back(reinterpret_cast<intptr_t>((gemm.*operand).tensor.data_ptr()));
  }
  const Tensor on_device = upload(at::tensor(addresses, at::kLong), selected());
  auto* const pointers = static_cast<void**>(on_device.data_ptr());

  const size_t count = gemms.size();
  const cudaDataType type = type_of(gemms[0].a);
  const cublasStatus_t status = cublasGemmGroupedBatchedEx(
      at::cuda::getCurrentCUDABlasHandle(), operations(&Gemm::a).data(), operations(&Gemm::b).data(),
      sizes(&Gemm::m).data(), sizes(&Gemm::n).data(), sizes(&Gemm::k).data(), std::vector<float>(count, 1).data(),
      pointers, type, leadings(&Gemm::a).data(), pointers + count, type, leadings(&Gemm::b).data(),
      each([](const Gemm& gemm) { return gemm.adds ? 1.0F : 0.0F; }).data(), pointers + 2 * count, type,
      leadings(&Gemm::c).data(), static_cast<int>(count), std::vector<int>(count, 1).data(), CUBLAS_COMPUTE_32F);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  TORCH_CUDABLAS_CHECK(status);
  return true;
}

/// Kernels count in 32 bits.
uint32_t as_index(int64_t count) {
  require(count < int64_t{1} << 31, "a launch has fewer than 2^31 packs or rows");
  return static_cast<uint32_t>(count);
}

int capability() { return 10 * at::cuda::getCurrentDeviceProperties()->major; }

class CudaBackend final : public Backend {
 public:
  void for_each(const ElementKernel& kernel, Format format, int64_t packs) const override {
    if (packs > 0) C10_CUDA_CHECK(launch(kernel, format, as_index(packs), c10::cuda::getCurrentCUDAStream()));
  }

  void for_rows(const RowKernel& kernel, Format format, int64_t rows, int packs) const override {
    if (rows > 0) C10_CUDA_CHECK(launch(kernel, format, as_index(rows), packs, c10::cuda::getCurrentCUDAStream()));
  }

  [[nodiscard]] bool has_tiles(DType dtype) const override { return suits_tiles(dtype, capability()); }

  void for_tiles(const ThinProducts& kernel, Element element) const override {
    C10_CUDA_CHECK(launch(kernel, element, as_index(kernel.blocks()), c10::cuda::getCurrentCUDAStream()));
  }

  void multiply(std::span<const Gemm> gemms) const override {
    if (gemms.size() > 1 && std::ranges::all_of(gemms, can_be_grouped) && multiply_grouped(gemms)) return;
    for (const Gemm& gemm : gemms) multiply_one(gemm);
  }

  [[nodiscard]] bool has_groups(DType dtype) const override { return suits_groups(dtype, capability()); }

  [[nodiscard]] Tensor multiply_groups(const Tensor& a, const Tensor& b, const Tensor& ends_E) const override {
    return at::_grouped_mm(a, b, ends_E);
  }

  [[nodiscard]] bool has_flash(DType dtype, int64_t head_width, bool shows_log_sums) const override {
    return (shows_log_sums ? suits_flash_2 : suits_flash)(dtype, head_width, capability());
  }

  [[nodiscard]] std::pair<Tensor, Tensor> flash(const Flash& call) const override { return fused_attention(call); }

  [[nodiscard]] std::array<Tensor, 3> flash_backward(const Flash& call, const Tensor& grad_THK, const Tensor& out_THK,
                                                     const Tensor& log_sums) const override {
    return fused_attention_backward(call, grad_THK, out_THK, log_sums);
  }
};

}  // namespace

const Backend& cuda_backend() {
  static const CudaBackend backend;
  return backend;
}

}  // namespace burnish::gpu
