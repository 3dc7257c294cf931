// The store on several ranks, given identical gradients, against the store on one.

#include <gmock/gmock.h>

#include "comm/ranks.h"
#include "ops/kernels/sim/device.h"
#include "store/footprint.h"
#include "store/lease_schedule.h"
#include "support/files.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using testing::on_ranks;
using Kind = Optimizer::Kind;

Ranks replicas_of(const World& world) { return {.all = world.all(), .peers = world.all()}; }

/// The same numbers on every thread.
Tensor numbers(const std::vector<int64_t>& shape, int64_t seed) {
  const Tensor index = at::arange(c10::multiply_integers(shape), at::kDouble);
  return ((index + seed).square() * 0.37).sin().to(at::kFloat).view(shape);
}

/// A matrix that is large enough for 8-bit state, and tensors too small for each rank to have some.
struct SmallModel {
  SmallModel(DType dtype, Kind kind, const Placement& placement)
      : dtype(dtype),
        store(placement.optimizer_home().is_cpu() ? cpu_kernels() : plain_kernels(), dtype,
              {.kind = kind, .weight_decay = 0.1}, placement) {
    for (const Weight& weight : weights) store.create(weight, numbers(weight.spec().shape, 0));
  }

  /// One rank has all of the gradient, so that the sum is exact. It comes in two tours, as from two calls.
  double step(int64_t number) {
    const Group& replicas = store.placement().ranks.peers;
    for (int lease_schedule = 0; lease_schedule < 2; ++lease_schedule) {
      LeaseSchedule(store, {{weights, Purpose::backward}}).next([&] {
        if (replicas.rank() != (number + lease_schedule) % replicas.size()) return;
        for (const Weight& weight : weights) {
          weight.gradient().add_(numbers(weight.spec().shape, number).to(store.placement().device));
        }
      });
    }
    const double norm = store.settle_gradients();
    store.update({0.01, number});
    return norm;
  }

  Tensor values() {
    std::vector<Tensor> parts;
    LeaseSchedule(store, {{weights}}).next([&] {
      for (const Weight& weight : weights) parts.push_back(weight.value().flatten().cpu().clone());
    });
    return at::cat(parts);
  }

  void save(const Path& folder) const {
    store.save_weights(folder, "model", dtype);
    store.save_state(folder, "optimizer", dtype);
  }

  std::vector<Weight> weights = {Weight({"matrix", {71, 67}, true, WeightUse::linear}),
                                 Weight({"thin", {2, 5}, true, WeightUse::linear}), Weight({"bias", {2}, true})};
  DType dtype;
  WeightStore store;
};

/// The type, shape and bytes of each saved tensor, whichever file holds it.
auto saved_in(const Path& folder) {
  std::map<std::string, std::tuple<std::string, std::vector<int64_t>, std::vector<std::byte>>> all;
  for (const char* stem : {"model", "optimizer"}) {
    const TensorFiles files(folder, stem);
    for (const auto& [name, stored] : files.tensors()) {
      std::vector<std::byte> bytes(stored.info.bytes());
      stored.read(0, bytes);
      all[name] = {stored.info.dtype, stored.info.shape, bytes};
    }
  }
  return all;
}

class EachOptimizer : public ::testing::TestWithParam<Kind> {};
INSTANTIATE_TEST_SUITE_P(Sharding, EachOptimizer,
                         ::testing::Values(Kind::sgd, Kind::adamw, Kind::adamw_8bit, Kind::adafactor));

TEST_P(EachOptimizer, WeightsAndStateDoNotDependOnTheShards) {
  for (const DType dtype : {at::kFloat, at::kBFloat16}) {
    const testing::TempFolder alone;
    SmallModel baseline(dtype, GetParam(), {});
    const std::array norms = {baseline.step(1), baseline.step(2)};
    baseline.save(alone.path());
    baseline.step(3);
    const Tensor expected = baseline.values();

    for (const int zero_stage : {0, 1, 2, 3}) {
      const testing::TempFolder sharded;
      on_ranks(3, [&](const World& world) {
        const Placement placement{.zero_stage = zero_stage, .ranks = replicas_of(world)};
        SmallModel model(dtype, GetParam(), placement);
        for (const int number : {1, 2}) EXPECT_NEAR(model.step(number) / norms[number - 1], 1, 1e-6);
        model.save(sharded.path());

        SmallModel resumed(dtype, GetParam(), placement);
        const TensorFiles state(alone.path(), "optimizer");
        resumed.store.restore(std::array{TensorFiles(alone.path(), "model")}, &state);
        for (SmallModel* each : {&model, &resumed}) {
          each->step(3);
          EXPECT_TRUE(each->values().equal(expected)) << "stage " << zero_stage << ", rank " << world.all().rank();
        }
      });
      EXPECT_TRUE(saved_in(sharded.path()) == saved_in(alone.path())) << "stage " << zero_stage;
    }
  }
}

TEST_P(EachOptimizer, TheFootprintIsWhatTheDeviceCounts) {
  for (const DType dtype : {at::kFloat, at::kHalf}) {
    for (const int offload : {0, 1, 2, 3}) {
      const Placement placement{
          .device = sim::device(), .offload_params = offload % 2 == 1, .offload_optimizer = offload > 1};
      const int64_t before = sim::bytes_in_use();
      SmallModel model(dtype, GetParam(), placement);
      model.step(1);
      WeightBytes bytes;
      for (const Weight& weight : model.weights) {
        bytes += WeightBytes::of(weight.spec(), nullptr, dtype, {}, model.store.optimizer());
      }
      EXPECT_EQ(sim::bytes_in_use() - before, resident_bytes(bytes, dtype, placement).device.total()) << offload;
    }
  }
}

TEST(Sharding, TinyUpdatesMoveASixteenBitWeightUnderEveryLayout) {
  const at::Device device = sim::device();
  for (const int zero_stage : {0, 1, 2, 3}) {
    on_ranks(2, [&](const World& world) {
      const bool offload = zero_stage >= 2;
      WeightStore store(plain_kernels(), at::kBFloat16, {.kind = Kind::sgd},
                        {device, zero_stage, offload, offload, replicas_of(world)});
      const Weight weight({"w", {1, 2}, true});
      store.create(weight, at::ones({1, 2}, at::kBFloat16));
      // As in the one-rank test, each is far below the last place of a bf16 one, which is 0.004.
      for (int64_t number = 1; number <= 500; ++number) {
        LeaseSchedule(store, {{{&weight, 1}, Purpose::backward}}).next([&] { weight.gradient().add_(0.5); });
        store.settle_gradients();
        store.update({2e-5, number});
      }
      LeaseSchedule(store, {{{&weight, 1}}}).next([&] {
        EXPECT_TRUE(weight.value().cpu().equal(at::full({1, 2}, 0.99, at::kBFloat16)));
      });
    });
  }
}

TEST(Sharding, AQuantisedWeightHasTheSameValuesAndEachRankAShareOfIt) {
  const testing::TempFolder folder;
  const std::vector<int64_t> shape = {259, 131};
  save_tensors(folder.path(), "model", {{"w", shape, at::kBFloat16, [&](int) { return numbers(shape, 1); }}});
  const TensorFiles files(folder.path(), "model");

  for (const Quantization& quantization :
       {Quantization{.four_bits = true}, {.four_bits = true, .nested = true}, {.eight_bits = true}}) {
    for (const WeightUse use : {WeightUse::linear, WeightUse::transposed_linear}) {
      const WeightSpec spec{"w", shape, false, use};
      const WeightSource source = WeightSource::find(files, "w", spec);
      const Tensor expected = read_weight(source, spec, at::kFloat, quantization);
      on_ranks(3, [&](const World& world) {
        WeightStore store(cpu_kernels(), at::kFloat, {}, {.zero_stage = 3, .ranks = replicas_of(world)});
        const Weight weight(spec);
        store.load(weight, source, quantization);
        LeaseSchedule(store, {{{&weight, 1}}}).next([&] { EXPECT_TRUE(weight.value().equal(expected)); });

        const StoredWeight& stored = store.at(weight);
        const auto held =
            static_cast<double>(stored.value.held.storage().nbytes() + stored.scales.held.storage().nbytes());
        EXPECT_NEAR(held / static_cast<double>(quantization.bytes_for(spec)), 1.0 / 3, 0.01);
      });
    }
  }
}

/// Five matrices, whose size is a multiple of no block.
WeightSpec stack_spec(bool trained) {
  return {.name = "stack",
          .shape = {5, 71, 67},
          .trained = trained,
          .use = WeightUse::linear,
          .members = {"a", "b", "c", "d", "e"}};
}

TEST_P(EachOptimizer, AStackTrainsSavesAndResumesAsItsMembersWould) {
  const WeightSpec spec = stack_spec(true);
  const auto train = [&](const std::vector<Weight>& weights, const Placement& placement, const Path& from,
                         const Path& to) {
    WeightStore store(cpu_kernels(), at::kBFloat16, {.kind = GetParam(), .weight_decay = 0.1}, placement);
    const auto share_of = [&](int64_t seed, int64_t i) {
      // Each member has a scale of its own.
      const Tensor all = numbers(spec.shape, seed) * at::arange(1, 6).view({5, 1, 1});
      return all.view({std::ssize(weights), -1})[i].view(weights[i].spec().shape);
    };
    for (int64_t i = 0; i < std::ssize(weights); ++i) store.create(weights[i], share_of(0, i));
    if (!from.empty()) {
      const TensorFiles state(from, "optimizer");
      store.restore(std::array{TensorFiles(from, "model")}, &state);
    }
    const int64_t number = from.empty() ? 1 : 2;
    LeaseSchedule(store, {{weights, Purpose::backward}}).next([&] {
      for (int64_t i = 0; i < std::ssize(weights) && placement.ranks.leads(); ++i)
        weights[i].gradient().add_(share_of(number, i));
    });
    store.settle_gradients();
    store.update({0.01, number});
    store.save_weights(to, "model", at::kBFloat16);
    store.save_state(to, "optimizer", at::kBFloat16);
  };
  std::vector<Weight> members;
  members.reserve(spec.members.size());
  for (size_t i = 0; i < spec.members.size(); ++i) members.emplace_back(spec.member(i));
  const testing::TempFolder first, second;
  train(members, {}, {}, first.path());
  train(members, {}, first.path(), second.path());
  for (const int zero_stage : {0, 1, 3}) {
    const testing::TempFolder stacked;
    on_ranks(3, [&](const World& world) {
      train({Weight(spec)}, {.zero_stage = zero_stage, .ranks = replicas_of(world)}, first.path(), stacked.path());
    });
    EXPECT_TRUE(saved_in(stacked.path()) == saved_in(second.path())) << "stage " << zero_stage;
  }
}

TEST(Sharding, AStackIsQuantisedAsItsMembersWouldBe) {
  const testing::TempFolder folder;
  const WeightSpec spec = stack_spec(false);
  std::vector<TensorToSave> saved;
  saved.reserve(spec.members.size());
  for (const std::string& name : spec.members)
    saved.push_back({name, {71, 67}, at::kBFloat16, [&](int) { return numbers({71, 67}, name[0]) * (name[0] - 96); }});
  save_tensors(folder.path(), "model", saved);
  const TensorFiles files(folder.path(), "model");

  for (const Quantization& quantization : {Quantization(), {.four_bits = true, .nested = true}, {.eight_bits = true}}) {
    std::vector<WeightSource> sources;
    std::vector<Tensor> expected;
    for (size_t i = 0; i < spec.members.size(); ++i) {
      sources.push_back(WeightSource::find(files, spec.members[i], spec.member(i)));
      expected.push_back(read_weight(sources[i], spec.member(i), at::kFloat, quantization));
    }
    // One rank has no member to read.
    on_ranks(6, [&](const World& world) {
      WeightStore store(cpu_kernels(), at::kFloat, {}, {.zero_stage = 3, .ranks = replicas_of(world)});
      const Weight weight(spec);
      store.load(weight, WeightSource::of_stack(sources), quantization);
      LeaseSchedule(store, {{{&weight, 1}}}).next([&] {
        EXPECT_TRUE(weight.value().flatten().equal(at::cat(expected).flatten()));
        EXPECT_TRUE(weight.slice({3, 5, 0, 71}).value().equal(expected[3]));
      });
    });
  }
}

}  // namespace
}  // namespace burnish
