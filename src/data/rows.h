#pragma once

#include <cstdint>
#include <functional>
#include <iterator>
#include <string>
#include <vector>

#include "core/example.h"
#include "io/files/bytes.h"
#include "io/files/digest.h"

namespace burnish {

/// What a batch size counts: one example, several that are packed, the branches of a chat, or the two of a pair.
using Row = std::vector<Example>;

class RowWriter;

/// Tokenised rows that never change. All but a few are in a mapped file, and a row is on the heap only while it is
/// used.
class Rows {
 public:
  struct Summary {
    int64_t tokens = 0;
    int64_t targets = 0;
    /// A hash of the rows, less their line numbers, by which a resume notices changed data.
    std::string fingerprint = Digest(Digest::Kind::sha256).finish();
  };

  struct Iterator {
    using value_type = Row;
    using difference_type = int64_t;

    Row operator*() const { return (*rows)[index]; }
    Iterator& operator++() { return *this = {rows, index + 1}; }
    Iterator operator++(int) { return {rows, index++}; }
    bool operator==(const Iterator&) const = default;

    const Rows* rows = nullptr;
    int64_t index = 0;
  };

  Rows() = default;
  explicit Rows(const std::vector<Row>& rows);
  /// `ends` has, for each row, the 64-bit offset in `records` at which it ends.
  Rows(Bytes records, Bytes ends, Summary summary, Path scratch = {});

  [[nodiscard]] int64_t size() const { return ends_.size() / int64_t{sizeof(int64_t)}; }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] Row operator[](int64_t index) const;
  [[nodiscard]] Iterator begin() const { return {this, 0}; }
  [[nodiscard]] Iterator end() const { return {this, size()}; }

  [[nodiscard]] const Summary& summary() const { return summary_; }
  [[nodiscard]] const Bytes& records() const { return records_; }
  [[nodiscard]] const Bytes& ends() const { return ends_; }

  /// One for rows that are made from these.
  [[nodiscard]] RowWriter writer() const;
  /// The rows for which `keep`, which may change them, is true.
  [[nodiscard]] Rows filtered(const std::function<bool(Row&)>& keep) const;

 private:
  Bytes records_;
  Bytes ends_;
  Summary summary_;
  Path scratch_;
};

class RowWriter {
 public:
  /// See Spool for the folder.
  explicit RowWriter(const Path& scratch) : scratch_(scratch), records_(scratch), ends_(scratch) {}

  void add(const Row& row);
  [[nodiscard]] Rows finish() &&;

 private:
  Path scratch_;
  Spool records_;
  Spool ends_;
  Rows::Summary summary_;
  Digest digest_{Digest::Kind::sha256};
};

}  // namespace burnish
