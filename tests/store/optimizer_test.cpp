#include "store/optimizer.h"

#include <barrier>
#include <thread>

#include <ATen/Parallel.h>

#include "ops/kernels/sim/device.h"
#include "store/moment_codec.h"
#include "store/quantization.h"
#include "store/tensor_io.h"
#include "support/files.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using testing::close;
using Kind = Optimizer::Kind;

struct Job {
  Optimizer optimizer;
  WeightSpec spec;
  /// Flat, and a row of gradients for each step.
  Tensor start;
  Tensor gradients;
  double gradient_scale = 1;
};

Job random_job(Kind kind, const std::vector<int64_t>& shape, int64_t steps = 4) {
  at::manual_seed(0);
  const int64_t count = c10::multiply_integers(shape);
  return {{.kind = kind, .weight_decay = 0.3},
          {"weight", shape},
          at::randn({count}) * 0.05,
          at::randn({steps, count}) * at::randn({count}).exp() * at::randn({steps, 1}).exp(),
          0.7};
}

struct Where {
  const Kernels& kernels = cpu_kernels();
  at::Device device = at::kCPU;
  /// Where each shard after the first starts, in granules.
  std::vector<int64_t> cuts;
};

/// The weight, then each part of the state, flat and on the host. Each shard is updated by a thread of its own.
std::vector<Tensor> train(const Job& job, const Where& where = {}) {
  const std::vector<StatePart> parts = job.optimizer.state_of(job.spec);
  std::vector<int64_t> edges = {0};
  for (const int64_t cut : where.cuts) edges.push_back(cut * job.optimizer.granule(job.spec));
  edges.push_back(job.start.numel());
  const size_t ranks = edges.size() - 1;

  std::vector<std::vector<Tensor>> held(ranks);
  std::vector<Tensor> terms(ranks);
  std::barrier together(static_cast<int64_t>(ranks));
  const auto run_rank = [&](size_t rank) {
    const auto own = [&](const Tensor& whole, int64_t covers = 1) {
      const auto edge = [&](size_t i) { return (edges[i] + covers - 1) / covers; };
      return (covers == 0 ? whole : whole.slice(0, edge(rank), edge(rank + 1))).clone().to(where.device);
    };
    const auto sum_over_shards = [&](const Tensor& x) {
      terms[rank] = x.clone();
      together.arrive_and_wait();
      x.copy_(at::stack(terms).sum(0));
      together.arrive_and_wait();
    };
    std::vector<Tensor>& tensors = held[rank] = {own(job.start)};
    for (const auto& part : parts) tensors.push_back(own(at::zeros(part.shape, part.dtype).flatten(), part.covers));
    for (int64_t step = 0; step < job.gradients.size(0); ++step) {
      const Shard shard{job.spec, tensors[0], own(job.gradients[step]), std::span(tensors).subspan(1), sum_over_shards};
      job.optimizer.apply(where.kernels, {&shard, 1}, {0.01, step + 1, job.gradient_scale});
    }
  };
  {
    std::vector<std::jthread> threads(ranks);
    for (size_t rank = 0; rank < ranks; ++rank) threads[rank] = std::jthread(run_rank, rank);
  }

  std::vector<Tensor> result = held[0];
  for (size_t i = 0; i < result.size(); ++i) {
    for (size_t rank = 1; rank < ranks; ++rank) {
      if (i > 0 && parts[i - 1].covers == 0) {
        EXPECT_TRUE(held[rank][i].equal(result[i])) << "every rank has the same " << parts[i - 1].name;
      } else {
        result[i] = at::cat({result[i], held[rank][i]});
      }
    }
    result[i] = result[i].cpu();
  }
  return result;
}

void expect_same_bits(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(actual[i].equal(expected[i])) << "tensor " << i;
}

/// Rounding may tip a moment to the next level, which moves that weight by a little of one step.
void expect_same_but_for_rounding(const Job& job, const std::vector<Tensor>& actual,
                                  const std::vector<Tensor>& expected) {
  const Tensor error = (actual[0] - expected[0]).norm() / (expected[0] - job.start).norm();
  EXPECT_LT(error.item<double>(), 1e-4);
  for (size_t i = 1; i < expected.size(); ++i) {
    if (actual[i].is_floating_point()) {
      EXPECT_TRUE(close(actual[i], expected[i])) << "tensor " << i;
    } else {
      EXPECT_LT(actual[i].ne(expected[i]).to(at::kDouble).mean().item<double>(), 1e-3) << "tensor " << i;
    }
  }
}

TEST(Optimizer, MovesWeightsAsThePeersDo) {
  const TensorFiles inputs(testing::golden_path("optimizers"), "inputs");
  const auto read = [](const TensorFiles& files, const std::string& name) {
    return read_tensor(files.tensors().at(name)).to(at::kFloat);
  };
  const std::vector<std::pair<Kind, std::string>> cases = {
      {Kind::adamw_8bit, "linear.weight"}, {Kind::adamw_8bit, "linear.bias"}, {Kind::adamw_8bit, "embed_tokens.weight"},
      {Kind::adafactor, "linear.weight"},  {Kind::adafactor, "linear.bias"},  {Kind::adafactor, "stack"}};
  for (const auto& [kind, name] : cases) {
    const Optimizer optimizer{.kind = kind, .weight_decay = 0.3};
    SCOPED_TRACE(optimizer.name() + " " + name);
    const TensorFiles golden(testing::golden_path("optimizers"), optimizer.name());
    const Tensor weight = read(golden, name);
    // Clipping takes back the factor of 4 exactly.
    const Job job{optimizer,
                  {name, weight.sizes().vec()},
                  read(inputs, "start").narrow(0, 0, weight.numel()),
                  read(inputs, "gradients").narrow(1, 0, weight.numel()) * 4,
                  0.25};
    std::vector<Tensor> expected = {weight.flatten()};
    if (name == "linear.weight") {
      for (const StatePart& part : optimizer.state_of(job.spec)) {
        const Tensor state = read(golden, part.name + "/" + name);
        EXPECT_EQ(state.sizes().vec(), part.shape) << part.name;
        expected.push_back(state.flatten().to(part.dtype));
      }
    }
    for (const Kernels* kernels : {&cpu_kernels(), &plain_kernels()}) {
      const std::vector<Tensor> actual = train(job, {*kernels});
      expect_same_but_for_rounding(job, actual, expected);
      EXPECT_TRUE(close(actual[0] - job.start, expected[0] - job.start));
    }
  }
}

TEST(Optimizer, ShardingChangesNoBit) {
  // ATen then splits the largest shape in the middle of a vector register.
  at::set_num_threads(3);
  for (const Kind kind : {Kind::adamw_8bit, Kind::adafactor}) {
    for (const auto& shape : std::vector<std::vector<int64_t>>{{4099}, {331, 307}, {7, 30, 42}}) {
      const Job job = random_job(kind, shape);
      for (Where where : {Where{}, Where{plain_kernels(), sim::device()}}) {
        SCOPED_TRACE(c10::str(job.optimizer.name(), " ", at::IntArrayRef(shape), " ", where.device));
        const std::vector<Tensor> whole = train(job, where);
        // The first and the third shard are empty.
        where.cuts = {0, 1, 1, 6};
        expect_same_bits(train(job, where), whole);
      }
    }
  }
}

TEST(Optimizer, TilesAndDevicesChangeOnlyRounding) {
  for (const Kind kind : {Kind::adamw_8bit, Kind::adafactor}) {
    const Job job = random_job(kind, {1031, 1033}, 2);
    ASSERT_GT(job.start.numel(), optimizer_tile);
    // Neither half needs a second tile.
    const Where halves{.cuts = {job.start.numel() / 2 / job.optimizer.granule(job.spec)}};
    expect_same_but_for_rounding(job, train(job, {plain_kernels(), sim::device()}), train(job, halves));
  }
}

TEST(Optimizer, TemporaryMemoryDoesNotGrowWithTheWeight) {
  const at::Device device = sim::device();
  for (const Kind kind : {Kind::adamw_8bit, Kind::adafactor}) {
    const Optimizer optimizer{.kind = kind};
    const auto temporary_bytes = [&](int64_t tiles) {
      const WeightSpec spec{"weight", {tiles * optimizer_tile / 1024, 1024}};
      std::vector<Tensor> state;
      for (const StatePart& part : optimizer.state_of(spec)) {
        state.push_back(at::zeros(part.shape, at::device(device).dtype(part.dtype)).flatten());
      }
      const Tensor weight = at::ones(spec.shape, device).flatten();
      const Shard shard{spec, weight, weight.clone(), state, [](const Tensor&) {}};
      sim::reset_peak();
      optimizer.apply(plain_kernels(), {&shard, 1}, {0.01});
      return static_cast<double>(sim::peak_bytes() - sim::bytes_in_use());
    };
    EXPECT_LT(temporary_bytes(3), 1.01 * temporary_bytes(1)) << optimizer.name();
  }
}

TEST(Optimizer, AZeroGradientOnlyDecaysMatrices) {
  for (const Kind kind : {Kind::adamw_8bit, Kind::adafactor}) {
    for (const auto& shape : std::vector<std::vector<int64_t>>{{4099}, {131, 67}}) {
      const Job job = random_job(kind, shape, 2);
      job.gradients.zero_();
      const double kept = shape.size() == 1 ? 1 : (1 - 0.01 * 0.3) * (1 - 0.01 * 0.3);
      for (const Kernels* kernels : {&cpu_kernels(), &plain_kernels()}) {
        const std::vector<Tensor> result = train(job, {*kernels});
        EXPECT_TRUE(close(result[0], job.start * kept, 1e-6)) << job.optimizer.name();
        for (const Tensor& tensor : result) EXPECT_TRUE(tensor.isfinite().all().item<bool>());
      }
    }
  }
}

TEST(Optimizer, KeepsFp32StateForSmallTensorsAndEmbeddings) {
  const auto quantizes = [](const std::string& name, int64_t rows) {
    return Optimizer{.kind = Kind::adamw_8bit}.state_of({name, {rows, 1}})[0].dtype == at::kByte;
  };
  for (const char* name : {"lm_head.weight", "base_model.model.model.embed_tokens.lora_embedding_A"}) {
    EXPECT_TRUE(quantizes(name, 4096)) << name;
    EXPECT_FALSE(quantizes(name, 4095)) << name;
  }
  for (const char* name :
       {"base_model.model.model.embed_tokens.weight", "transformer.wte.weight", "transformer.wpe.weight"}) {
    EXPECT_FALSE(quantizes(name, 4096)) << name;
  }
}

TEST(Optimizer, TakesTheNamesOfTransformers) {
  const auto chosen_by = [](const std::vector<Setting>& settings) {
    Optimizer optimizer;
    OptionTable table;
    optimizer.declare(table);
    table.apply_all(settings);
    return optimizer.name();
  };
  for (const char* name : {"adamw_8bit", "adamw_bnb_8bit", "paged_adamw_8bit"}) {
    EXPECT_EQ(chosen_by({{"optim", {name}}}), "adamw_8bit");
  }
  EXPECT_EQ(chosen_by({{"optim", {"paged_adamw_32bit"}}}), "adamw");
  EXPECT_EQ(chosen_by({{"optim", {"adafactor"}}, {"adafactor", {"false"}}}), "adafactor");
  EXPECT_EQ(chosen_by({{"adafactor"}, {"optim", {"sgd"}}}), "adafactor");
}

TEST(MomentCodec, BothTwinsRoundAlikeOnEitherSideOfEveryBound) {
  for (const bool with_sign : {true, false}) {
    const MomentCodec codec(with_sign);
    const Tensor levels = dynamic_levels(with_sign);
    const Tensor bounds = (levels.slice(0, 0, -1) + levels.slice(0, 1)) / 2;
    const Tensor lower = at::arange(255, at::kByte);
    for (const auto& [units, wanted] : std::vector<std::pair<Tensor, Tensor>>{
             {bounds, lower}, {bounds.nextafter(at::ones({})), lower + 1}, {levels.slice(0, 0, -1), lower}}) {
      // The last value sets the scale.
      const Tensor values = at::cat({units, at::ones({1})}) * 4;
      const Tensor plain = at::empty({256}, at::kByte);
      const Tensor fast = at::empty_like(plain);
      const Tensor scale = at::empty({1});
      codec.quantize(values, plain, scale);
      EXPECT_EQ(codec.quantize_block({values.data_ptr<float>(), 256}, fast.data_ptr<uint8_t>()), 4);
      EXPECT_EQ(scale.item<float>(), 4);
      EXPECT_TRUE(plain.narrow(0, 0, 255).equal(wanted));
      EXPECT_TRUE(fast.equal(plain));
    }
  }
}

}  // namespace
}  // namespace burnish
