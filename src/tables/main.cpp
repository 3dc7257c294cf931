// burnish-arrow FILE prints each row of a Parquet or Arrow file as a line of JSON. See data/readers/converters.h.

#include <iostream>

#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>

#include "core/error.h"
#include "tables/values.h"

namespace burnish {
namespace {

using File = std::shared_ptr<arrow::io::RandomAccessFile>;

void check(const arrow::Status& status) {
  if (!status.ok()) throw InputError(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

void print(const arrow::RecordBatch& batch) {
  check(batch.ValidateFull());
  for (int64_t index = 0; index < batch.num_rows(); ++index) {
    Json row = Json::object();
    for (int i = 0; i < batch.num_columns(); ++i) row[batch.column_name(i)] = value_at(*batch.column(i), index);
    std::cout << to_line(row) << '\n';
  }
}

void print(arrow::RecordBatchReader& batches) {
  while (const auto batch = checked(batches.Next())) print(*batch);
}

void print_parquet(const File& file) {
  constexpr int64_t rows_at_once = 256;
  parquet::ReaderProperties streaming;
  streaming.enable_buffered_stream();
  parquet::ArrowReaderProperties properties;
  properties.set_batch_size(rows_at_once);
  properties.set_pre_buffer(false);
  properties.set_arrow_extensions_enabled(true);
  parquet::arrow::FileReaderBuilder builder;
  check(builder.Open(file, streaming));
  const auto reader = checked(builder.properties(properties)->Build());
  print(*checked(reader->GetRecordBatchReader()));
}

void print_file(const File& file) {
  const std::string magic = checked(file->ReadAt(0, 4))->ToString();
  if (magic == "PAR1") return print_parquet(file);
  if (magic == "ARRO") {
    const auto reader = checked(arrow::ipc::RecordBatchFileReader::Open(file));
    for (int i = 0; i < reader->num_record_batches(); ++i) print(*checked(reader->ReadRecordBatch(i)));
    return;
  }
  check(file->Seek(0));
  print(*checked(arrow::ipc::RecordBatchStreamReader::Open(file)));
}

}  // namespace
}  // namespace burnish

int main(int count, char** words) {
  try {
    if (count != 2) throw burnish::InputError("usage: burnish-arrow FILE");
    std::ios::sync_with_stdio(false);
    burnish::print_file(burnish::checked(arrow::io::ReadableFile::Open(words[1])));
    return std::cout.flush() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
