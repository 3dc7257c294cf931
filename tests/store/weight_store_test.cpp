#include "store/weight_store.h"

#include "store/lease_schedule.h"
#include "support/files.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using testing::close;

WeightStore make_store(DType dtype, Optimizer::Kind kind) { return {cpu_kernels(), dtype, {.kind = kind}, {}}; }

void step(WeightStore& store, const Weight& weight, const Tensor& gradient, const Update& update) {
  LeaseSchedule(store, {{{&weight, 1}, Purpose::backward}}).next([&] { weight.gradient().add_(gradient); });
  store.settle_gradients();
  store.update(update);
}

Tensor value_of(WeightStore& store, const Weight& weight) {
  Tensor value;
  LeaseSchedule(store, {{{&weight, 1}}}).next([&] { value = weight.value().clone(); });
  return value;
}

TEST(WeightStore, AHandleHasAValueOnlyDuringALease) {
  WeightStore store = make_store(at::kFloat, Optimizer::Kind::sgd);
  const Weight weight({"w", {2}, true});
  store.create(weight, at::ones({2}));
  EXPECT_THROW(std::ignore = weight.value(), std::logic_error);
  LeaseSchedule(store, {{{&weight, 1}}}).next([&] {
    EXPECT_TRUE(weight.value().equal(at::ones({2})));
    EXPECT_THROW(std::ignore = weight.gradient(), std::logic_error);
  });
  EXPECT_THROW(std::ignore = weight.value(), std::logic_error);
}

TEST(WeightStore, TenThousandTinyUpdatesMoveASixteenBitWeight) {
  for (const auto kind : {Optimizer::Kind::sgd, Optimizer::Kind::adamw}) {
    WeightStore store = make_store(at::kBFloat16, kind);
    const Weight weight({"w", {1, 1}, true});
    store.create(weight, at::ones({1, 1}, at::kBFloat16));
    for (int64_t number = 1; number <= 10'000; ++number) step(store, weight, at::ones({1, 1}), {1e-6, number});

    const Tensor value = value_of(store, weight);
    EXPECT_EQ(value.scalar_type(), at::kBFloat16);
    EXPECT_TRUE(value.equal(at::full({1, 1}, 0.99, at::kBFloat16)));
    EXPECT_NEAR(store.at(weight).master.held.item<double>(), 0.99, 2e-4);
  }
}

TEST(WeightStore, AFrozenSixteenBitMatrixIsNotWidened) {
  WeightStore store = make_store(at::kFloat, Optimizer::Kind::adamw);
  for (const bool trained : {false, true}) {
    const Weight weight({trained ? "trained" : "frozen", {10, 10}, trained});
    store.create(weight, at::ones({10, 10}, at::kBFloat16));
    EXPECT_EQ(store.at(weight).value.held.nbytes(), trained ? 400 : 200);
  }
}

TEST(WeightStore, AdamWMatchesPyTorchs) {
  at::manual_seed(0);
  WeightStore store(cpu_kernels(), at::kFloat, {.weight_decay = 0.1}, {});
  const Weight weight({"w", {7, 5}, true});
  const Tensor expected = at::randn({7, 5});
  const Tensor mean = at::zeros_like(expected);
  const Tensor variance = at::zeros_like(expected);
  store.create(weight, expected.clone());
  for (int64_t number = 1; number <= 5; ++number) {
    const Tensor gradient = at::randn({7, 5});
    step(store, weight, gradient, {0.01, number});
    at::_fused_adamw_({expected}, {gradient}, {mean}, {variance}, {}, {at::scalar_tensor(number)}, 0.01, 0.9, 0.999,
                      0.1, 1e-8, false, false);
  }
  EXPECT_TRUE(close(value_of(store, weight), expected, 1e-6));
}

TEST(TensorIo, ShardsReadBackAndReplaceASingleFile) {
  const testing::TempFolder folder;
  Tensor a = at::randn({5, 3});
  Tensor b = at::randn({9}).to(at::kBFloat16);
  const std::vector<TensorToSave> tensors = {{"a", {5, 3}, at::kFloat, [&](int) { return a; }},
                                             {"b", {9}, at::kBFloat16, [&](int) { return b; }}};
  save_tensors(folder.path(), "model", tensors);
  save_tensors(folder.path(), "model", tensors, {.shard_bytes = 64});

  EXPECT_FALSE(exists(folder / "model.safetensors"));
  const TensorFiles files(folder.path(), "model");
  EXPECT_EQ(files.at("b", {9}).file->path().filename(), "model-00002-of-00002.safetensors");
  EXPECT_TRUE(read_tensor(files.at("a", {5, 3})).equal(a));
  EXPECT_TRUE(read_tensor(files.at("b", {9})).equal(b));
}

TEST(TensorIo, AValueThatIsNotFiniteNeverReplacesAGoodFile) {
  const testing::TempFolder folder;
  const auto save = [&](double value) {
    save_tensors(folder.path(), "model", {{"w", {3}, at::kHalf, [&](int) { return at::full({3}, value); }}});
  };
  save(60'000);
  EXPECT_THAT([&] { save(70'000); }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("not finite in float16")));
  EXPECT_TRUE(close(read_tensor(TensorFiles(folder.path(), "model").at("w", {3})), at::full({3}, 60'000.0), 1e-3));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace burnish
