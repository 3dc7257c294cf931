#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ops/spans.h"
#include "ops/tensor.h"

namespace burnish {

/// What some ops did.
struct Work {
  struct Product {
    double rows = 0;
    double columns = 0;
    double depth = 0;
    /// Of its factors, and of a result that it adds to.
    double bytes = 0;
    /// Whether it sums over the rows of both factors, as for a weight's gradient.
    bool across = false;
    double times = 1;
  };

  /// Its cost depends on the lengths of the sequences, which a trace does not have.
  struct Attention {
    int64_t queries = 0;
    int64_t head_width = 0;
    /// Multiply-adds for a query and a key that it sees.
    double per_pair = 0;
    Visibility visibility;
  };

  std::vector<Product> products;
  std::vector<Attention> attention;
  /// The multiply-adds of recurrent layers, which come in small products as attention's do.
  double recurrent = 0;
  /// The tensors that they made, and the bytes of those.
  double tensors = 0;
  double bytes = 0;
  /// The kernels that a GPU starts for them, with one for each of ATen's ops. Only counted for a device.
  double launches = 0;
  /// The bytes that they sent to the ranks with the other tokens and with the other experts, and how often the ranks
  /// had to agree.
  double context_bytes = 0;
  double expert_bytes = 0;
  double handshakes = 0;
  /// Whether the host had to wait for a result, and whether they used GroupKernels.
  bool waits = false;
  bool has_groups = false;

  /// All the sums above.
  static constexpr std::array counts = {&Work::recurrent,     &Work::tensors,      &Work::bytes,     &Work::launches,
                                        &Work::context_bytes, &Work::expert_bytes, &Work::handshakes};
};

/// While it lives, this thread runs ops on tensors of the meta device, which have shapes and no values. Kernels make
/// their results and their scratch space as always, and skip their arithmetic. So a trace counts what the real code
/// would allocate and multiply, at any size, in well under a millisecond for a layer.
class Trace {
 public:
  /// For a job that runs on `device`.
  explicit Trace(at::Device device);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Null outside of a trace.
  static Trace* current() { return current_; }
  /// The device that a tensor's stands for, which in a trace is the job's.
  static at::Device real(at::Device device) { return device.is_meta() ? current_->device : device; }

  /// The bytes of the tensors that were made in it: now, and at the most.
  [[nodiscard]] double bytes() const { return static_cast<double>(*bytes_); }
  [[nodiscard]] double peak() const { return static_cast<double>(peak_); }

  /// For a kernel: counts a product into `out`, whose right factor has this many bytes.
  void count_product(const Tensor& out, const Tensor& left, double right_bytes, bool adds);

  /// Runs ops without attention once, and counts their work so many times.
  void repeat(double times, const std::function<void()>& run);

  /// What is made while this lives is not counted, since all blocks of a pass share it.
  class Shared {
   public:
    Shared() : paused_(std::exchange(current_, nullptr)) {}
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;
    ~Shared() { current_ = paused_; }

   private:
    Trace* paused_;
  };

  const at::Device device;
  Work work;

 private:
  class Allocator;
  struct OpObserver;

  static inline thread_local Trace* current_ = nullptr;
  /// A tensor may outlive the trace.
  std::shared_ptr<int64_t> bytes_ = std::make_shared<int64_t>();
  int64_t peak_ = 0;
  std::optional<uint64_t> observer_;
  /// How many of ATen's ops are running, one inside the other.
  int depth_ = 0;
};

}  // namespace burnish
