#include "ops/kernels/trace.h"

#include <algorithm>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <torch/library.h>

namespace burnish {
namespace {

// PyTorch has the shapes of most ops' results in C++, and of the rest in Python. These are those of the rest that
// Burnish uses.

void leave_first_argument(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  torch::jit::drop(*stack, op.schema().arguments().size() - 1);
}

Tensor index_select_shape(const Tensor& x, int64_t axis, const Tensor& index) {
  std::vector<int64_t> sizes = x.sizes().vec();
  sizes.at(at::maybe_wrap_dim(axis, x.dim())) = index.numel();
  return at::empty(sizes, x.options());
}

Tensor& unary_shape(const Tensor& x, Tensor& out) {
  out.resize_(x.sizes());
  return out;
}

Tensor flip_shape(const Tensor& x, at::IntArrayRef /*axes*/) { return at::empty_like(x); }

Tensor where_shape(const Tensor& condition, const Tensor& one, const Tensor& other) {
  return at::empty(at::infer_size(condition.sizes(), at::infer_size(one.sizes(), other.sizes())), one.options());
}

Tensor searchsorted_shape(const Tensor& /*sorted*/, const Tensor& values, bool out_int32, bool /*right*/,
                          std::optional<std::string_view> /*side*/, const std::optional<Tensor>& /*sorter*/) {
  return at::empty(values.sizes(), values.options().dtype(out_int32 ? at::kInt : at::kLong));
}

void add_missing_shapes(torch::Library& library) {
  const auto add = [&](const char* name, const char* overload, torch::CppFunction rule) {
    const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
    if (op.hasKernelForDispatchKey(c10::DispatchKey::Meta)) return;
    library.impl(c10::toString(op.operator_name()).c_str(), std::move(rule));
  };
  const auto in_place = [] { return torch::CppFunction::makeFromBoxedFunction<leave_first_argument>(); };
  add("aten::masked_fill_", "Scalar", in_place());
  add("aten::abs", "out", torch::CppFunction(unary_shape));
  add("aten::flip", "", torch::CppFunction(flip_shape));
  add("aten::index_select", "", torch::CppFunction(index_select_shape));
  add("aten::where", "self", torch::CppFunction(where_shape));
  add("aten::searchsorted", "Tensor", torch::CppFunction(searchsorted_shape));
}

}  // namespace

class Trace::Allocator final : public c10::Allocator {
 public:
  Allocator() : shapes_(torch::Library::IMPL, "aten", c10::DispatchKey::Meta, __FILE__, __LINE__) {
    add_missing_shapes(shapes_);
    c10::SetAllocator(at::kMeta, this, /*priority=*/1);
  }

  c10::DataPtr allocate(size_t size) override {
    // Kernels take addresses and test their alignment, but never follow them.
    alignas(256) static char nothing = 0;
    Trace* const trace = current_;
    if (trace == nullptr || size == 0) return {&nothing, at::kMeta};
    const auto bytes = static_cast<int64_t>(size);
    trace->peak_ = std::max(trace->peak_, *trace->bytes_ += bytes);
    trace->work.tensors += 1;
    trace->work.bytes += static_cast<double>(bytes);
    const auto release = [](void* context) {
      const std::unique_ptr<Allocation> allocation(static_cast<Allocation*>(context));
      *allocation->total -= allocation->bytes;
    };
    return {&nothing, new Allocation{trace->bytes_, bytes}, release, at::kMeta};
  }

  void copy_data(void* /*to*/, const void* /*from*/, size_t /*bytes*/) const override {}

 private:
  struct Allocation {
    std::shared_ptr<int64_t> total;
    int64_t bytes;
  };

  torch::Library shapes_;
};

/// An op is a launch if it works in place, or fills a tensor that it has made.
struct Trace::OpObserver : at::ObserverContext {
  static std::unique_ptr<at::ObserverContext> start(const at::RecordFunction& op) {
    // Autograd's nodes come here too.
    if (current_ == nullptr || !std::string_view(op.name()).starts_with("aten::")) return nullptr;
    auto observer = std::make_unique<OpObserver>();
    observer->tensors_before = current_->work.tensors;
    ++current_->depth_;
    return observer;
  }

  static void end(const at::RecordFunction& op, at::ObserverContext* context) {
    if (context == nullptr || --current_->depth_ > 0) return;
    const std::string_view name = op.name();
    const bool has_made = current_->work.tensors > static_cast<OpObserver*>(context)->tensors_before;
    if (name.ends_with('_') ? name != "aten::requires_grad_" : has_made && !name.starts_with("aten::empty"))
      current_->work.launches += 1;
  }

  double tensors_before = 0;
};

Trace::Trace(at::Device device) : device(device) {
  static Allocator allocator;
  current_ = this;
  if (device.is_cpu()) return;
  observer_ = at::addThreadLocalCallback(
      at::RecordFunctionCallback(OpObserver::start, OpObserver::end).scopes({at::RecordScope::FUNCTION}));
}

Trace::~Trace() {
  if (observer_) at::removeCallback(*observer_);
  current_ = nullptr;
}

void Trace::repeat(double times, const std::function<void()>& run) {
  const Work before = work;
  run();
  for (const auto count : Work::counts) work.*count += (work.*count - before.*count) * (times - 1);
  for (size_t i = before.products.size(); i < work.products.size(); ++i) work.products[i].times *= times;
}

void Trace::count_product(const Tensor& out, const Tensor& left, double right_bytes, bool adds) {
  work.products.push_back({.rows = static_cast<double>(out.size(0)),
                           .columns = static_cast<double>(out.size(1)),
                           .depth = static_cast<double>(left.size(1)),
                           .bytes = right_bytes + static_cast<double>(left.nbytes() + (adds ? 2 * out.nbytes() : 0)),
                           .across = left.stride(1) != 1});
}

}  // namespace burnish
