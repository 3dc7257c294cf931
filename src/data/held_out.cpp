#include "data/held_out.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "data/readers/origins.h"

namespace burnish {
namespace {

[[noreturn]] void reject_val_size(const Dataset& train, double val_size, int64_t size) {
  throw InputError(
      fmt::format("{}: val_size {} leaves none of its {} to train on.", train.source, val_size, counted(size, "row")),
      "Lower val_size.");
}

/// `part` is these rows' share of all sets'.
Dataset hold_out_of(Dataset& train, double val_size, double part, RandomKey key) {
  const int64_t size = train.rows.size();
  // 0.07 * 100 is a hair above 7 in binary.
  const double wanted =
      std::ceil((val_size < 1 ? val_size * static_cast<double>(size) : val_size * part / train.thinning) * (1 - 1e-12));
  if (wanted >= static_cast<double>(size)) reject_val_size(train, val_size, size);
  RowWriter held = train.rows.writer();
  const std::vector<int64_t> rank = key.permutation(size);
  auto next = rank.begin();
  train.rows = train.rows.filtered([&](const Row& row) {
    if (*next++ >= static_cast<int64_t>(wanted)) return true;
    held.add(row);
    return false;
  });
  return {.source = train.source, .origins = train.origins, .rows = std::move(held).finish()};
}

/// The same origins with one name for all paths of a file; none unless a file is there twice.
std::optional<Origins> with_repeats_alike(Origins origins) {
  std::set<std::string> names;
  for (Origins::File& file : origins.files) {
    std::error_code error;
    if (const Path real = std::filesystem::canonical(file.name, error); !error) file.name = real;
    names.insert(file.name);
  }
  return names.size() < origins.files.size() ? std::optional(std::move(origins)) : std::nullopt;
}

size_t hash_of(const Row& row) {
  size_t hash = 0;
  for (const Example& example : row) {
    for (const std::vector<TokenId>* tokens : {&example.tokens, &example.side_input.tokens}) {
      const std::string_view bytes(reinterpret_cast<const char*>(tokens->data()), tokens->size() * sizeof(TokenId));
      hash = hash * 31 + std::hash<std::string_view>()(bytes);
    }
  }
  return hash;
}

}  // namespace

std::vector<Dataset> hold_out(std::vector<Dataset>& sets, double val_size, RandomKey key) {
  double all = 0;
  for (const Dataset& set : sets) all += set.estimated_rows();
  std::vector<Dataset> held;
  held.reserve(sets.size());
  for (Dataset& set : sets) held.push_back(hold_out_of(set, val_size, set.estimated_rows() / all, key));

  // The last set's origins include the others'.
  const std::optional<Origins> origins = with_repeats_alike(sets.back().origins);
  if (!origins) return held;
  std::set<std::string> places;
  for (const Dataset& set : held) {
    for (const Row& row : set.rows) places.insert(origins->place(row[0].line));
  }
  for (Dataset& set : sets) {
    const int64_t size = set.rows.size();
    set.rows = set.rows.filtered([&](const Row& row) { return !places.contains(origins->place(row[0].line)); });
    if (set.rows.empty()) reject_val_size(set, val_size, size);
  }
  return held;
}

void note_shared_rows(const Dataset& train, Dataset& eval) {
  std::unordered_map<size_t, bool> is_trained;
  for (const Row& row : eval.rows) is_trained[hash_of(row)];
  for (const Row& row : train.rows) {
    if (const auto found = is_trained.find(hash_of(row)); found != is_trained.end()) found->second = true;
  }
  RowTally shared;
  for (const Row& row : eval.rows) {
    if (is_trained[hash_of(row)]) shared.add(row[0].line);
  }
  if (!shared) return;
  eval.notes.push_back(fmt::format("The training rows also hold {} of these, so the evaluation flatters the model.",
                                   shared.describe(eval.origins)));
}

}  // namespace burnish
