#include <ATen/Parallel.h>
#include <c10/util/FunctionRef.h>

#include "core/error.h"
#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/host_block.h"
#include "ops/kernels/group_kernels.h"
#include "ops/kernels/plain/attention.h"
#include "ops/kernels/sim/counts.h"
#include "ops/kernels/sim/streams.h"

namespace burnish::gpu {
namespace {

constexpr int64_t grain = 1 << 11;

void for_indices(int64_t count, int64_t least, c10::function_ref<void(int64_t)> work) {
  at::parallel_for(0, count, least, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) work(i);
  });
}

/// The same memory as a host tensor, so that a stand-in's own scratch space is not counted as the device's.
Tensor on_host(const Tensor& x) {
  sim::touch(x, sim::Access::read);
  return at::from_blob(x.data_ptr(), x.sizes(), x.strides(), x.dtype());
}

/// Read from its address, as BLAS would.
Tensor matrix_of(const Gemm::Operand& operand, int64_t rows, int64_t columns) {
  if (operand.transposed) std::swap(rows, columns);
  require(operand.leading >= std::max<int64_t>(rows, 1), "a leading dimension is at least the rows");
  const Tensor x =
      at::from_blob(operand.tensor.data_ptr(), {rows, columns}, {1, operand.leading}, operand.tensor.dtype());
  return operand.transposed ? x.t() : x;
}

/// Whether its rows or its columns are contiguous, and start at multiples of 16 bytes.
bool is_aligned_matrix(const Tensor& x) {
  const auto runs_along = [&](int64_t inner, int64_t outer) {
    return x.stride(inner) == 1 && x.stride(outer) >= x.size(inner) && x.stride(outer) * x.element_size() % 16 == 0;
  };
  return reinterpret_cast<uintptr_t>(x.data_ptr()) % 16 == 0 && (runs_along(-1, -2) || runs_along(-2, -1));
}

/// A call as the plain formula takes it.
struct Stretches {
  explicit Stretches(const Flash& call) {
    const Tensor& q_THK = call.q_THK;
    for (const Tensor& x : {q_THK, call.k_LGK, call.v_LGK}) {
      require(x.dtype() == q_THK.dtype() && x.size(2) == q_THK.size(2) && q_THK.size(1) % x.size(1) == 0 &&
                  suits_flash(x.scalar_type(), x.size(2), host_capability) && x.stride(2) == 1 &&
                  x.stride(0) % 8 == 0 && x.stride(1) % 8 == 0 && reinterpret_cast<uintptr_t>(x.data_ptr()) % 16 == 0,
              "libtorch's fused attention takes these heads");
    }
    require(
        call.query_starts.numel() > 1 && call.query_starts.numel() == call.key_starts.numel() && call.most_queries > 0,
        "libtorch's fused attention takes these stretches");
    const auto* queries = call.query_starts.const_data_ptr<int32_t>();
    const auto* keys = call.key_starts.const_data_ptr<int32_t>();
    for (int64_t i = 0; i + 1 < call.query_starts.numel(); ++i) {
      const int64_t query_count = queries[i + 1] - queries[i];
      const int64_t key_count = keys[i + 1] - keys[i];
      require(query_count <= call.most_queries && key_count <= call.most_keys, "no stretch is longer than announced");
      spans.push_back({{queries[i], query_count, key_count - query_count}, {{keys[i], key_count, 0}}});
    }
    inputs = {on_host(call.q_THK), on_host(call.k_LGK), on_host(call.v_LGK), spans, {call.scale, {call.causal}}};
    if (call.reach) inputs.settings.visibility.window = *call.reach + 1;
    inputs.is_partial = call.is_partial;
  }

  std::vector<AttentionSpan> spans;
  AttentionInputs inputs;
};

class HostBackend final : public Backend {
 public:
  void for_each(const ElementKernel& kernel, Format format, int64_t packs) const override {
    const sim::Launch launch;
    const auto run = [&](const auto& one) {
      with_pack(format,
                [&](auto type) { for_indices(packs, grain, [&](int64_t i) { one(type, static_cast<uint32_t>(i)); }); });
    };
    std::visit(run, kernel);
  }

  void for_rows(const RowKernel& kernel, Format format, int64_t rows, int packs) const override {
    const sim::Launch launch;
    const auto run = [&](const auto& one) {
      with_pack(format, [&](auto type) {
        for_indices(rows, 1 + grain / packs, [&](int64_t row) { one(type, Solo(), static_cast<uint32_t>(row)); });
      });
    };
    std::visit(run, kernel);
  }

  [[nodiscard]] bool has_tiles(DType /*dtype*/) const override { return true; }

  void for_tiles(const ThinProducts& kernel, Element element) const override {
    const sim::Launch launch;
    with_pack({element, full_pack}, [&]<class P>(P type) {
      if constexpr (P::size == full_pack)
        for_indices(kernel.blocks(), 8, [&](int64_t i) { kernel(type, HostBlock<P>(), static_cast<uint32_t>(i)); });
    });
  }

  void multiply(std::span<const Gemm> gemms) const override {
    const sim::Launch launch;
    for (const auto& [m, n, k, a, b, c, adds] : gemms) {
      const DType type = a.tensor.scalar_type();
      require(b.tensor.dtype() == type && (c.tensor.dtype() == type || c.tensor.dtype() == at::kFloat) && !c.transposed,
              "cuBLAS takes this product");
      for (const Tensor& factor : {a.tensor, b.tensor}) sim::touch(factor, sim::Access::read);
      sim::touch(c.tensor, sim::Access::write);
      // The host's BLAS rounds by the processor and by the count of rows. Sums in double are the same for all.
      const Tensor product = matrix_of(a, m, k).to(at::kDouble).mm(matrix_of(b, k, n).to(at::kDouble));
      matrix_of(c, m, n).copy_(adds ? product.add_(matrix_of(c, m, n)) : product);
    }
  }

  [[nodiscard]] bool has_groups(DType /*dtype*/) const override { return true; }

  [[nodiscard]] Tensor multiply_groups(const Tensor& a, const Tensor& b, const Tensor& ends_E) const override {
    require(is_aligned_matrix(a) && is_aligned_matrix(b) && a.dtype() == b.dtype() && ends_E.dtype() == at::kInt,
            "libtorch takes this grouped product");
    const sim::Launch launch;
    const GroupKernels& plain = plain_group_kernels();
    return (b.dim() == 3 ? plain.multiply(on_host(a), on_host(b), on_host(ends_E))
                         : plain.multiply_across(on_host(a).t(), on_host(b), on_host(ends_E)))
        .to(a.device());
  }

  [[nodiscard]] bool has_flash(DType dtype, int64_t head_width, bool /*shows_log_sums*/) const override {
    return suits_flash(dtype, head_width, host_capability);
  }

  [[nodiscard]] std::pair<Tensor, Tensor> flash(const Flash& call) const override {
    const sim::Launch launch;
    const Attended attended = plain::attend(Stretches(call).inputs);
    return {attended.out_THK.to(call.q_THK.device()), attended.log_sums.to(call.q_THK.device())};
  }

  [[nodiscard]] std::array<Tensor, 3> flash_backward(const Flash& call, const Tensor& grad_THK, const Tensor& out_THK,
                                                     const Tensor& log_sums) const override {
    const sim::Launch launch;
    const auto [dq, dk, dv] =
        plain::attend_backward(on_host(grad_THK), Stretches(call).inputs, {on_host(out_THK), on_host(log_sums)});
    const at::Device device = grad_THK.device();
    return {dq.to(device), dk.to(device), dv.to(device)};
  }
};

}  // namespace

const Backend& host_backend() {
  static const HostBackend backend;
  return backend;
}

}  // namespace burnish::gpu
