#include "io/files/compression.h"

#include <memory>

#define ZLIB_CONST
#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include "core/error.h"

namespace burnish {
namespace {

constexpr size_t piece_bytes = 1 << 17;

[[noreturn]] void reject_stream(std::string_view place, std::string_view packer, std::string_view cause) {
  throw InputError(fmt::format("{}: cannot be unpacked as {}: {}.", place, packer, cause),
                   "The file is damaged or cut short. Copy or download it again.");
}

void gunzip(const Bytes& bytes, std::string_view place, Spool& out) {
  z_stream stream{};
  require(inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK, "zlib starts");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::string room(piece_bytes, ' ');
  int status = Z_OK;
  for_each_piece(bytes, [&](std::string_view piece) {
    stream.next_in = reinterpret_cast<const Bytef*>(std::to_address(piece.begin()));
    stream.avail_in = piece.size();
    while (stream.avail_in > 0 || (status == Z_OK && stream.avail_out == 0)) {
      // Files that were joined with `cat` are one.
      if (status == Z_STREAM_END) inflateReset(&stream);
      stream.next_out = reinterpret_cast<Bytef*>(room.data());
      stream.avail_out = room.size();
      status = inflate(&stream, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        reject_stream(place, "gzip", stream.msg != nullptr ? stream.msg : zError(status));
      out.append({room.data(), room.size() - stream.avail_out});
    }
  });
  if (status != Z_STREAM_END) reject_stream(place, "gzip", "it ends early");
}

void unzstd(const Bytes& bytes, std::string_view place, Spool& out) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  // Large dumps are packed with --long=31.
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, 31);
  std::string room(piece_bytes, ' ');
  size_t owed = 0;
  for_each_piece(bytes, [&](std::string_view piece) {
    ZSTD_inBuffer input{piece.data(), piece.size(), 0};
    for (bool has_more = true; has_more;) {
      ZSTD_outBuffer output{room.data(), room.size(), 0};
      owed = ZSTD_decompressStream(context.get(), &output, &input);
      if (ZSTD_isError(owed) != 0) reject_stream(place, "zstd", ZSTD_getErrorName(owed));
      out.append({room.data(), output.pos});
      has_more = input.pos < input.size || (owed != 0 && output.pos == output.size);
    }
  });
  if (owed != 0) reject_stream(place, "zstd", "it ends early");
}

}  // namespace

Bytes unpacked(const Bytes& bytes, std::string_view place, const Path& scratch) {
  const bool is_gzip = bytes.view().starts_with("\x1f\x8b");
  // pzstd starts with a frame that is to be skipped.
  const bool is_zstd = bytes.view().starts_with("\x28\xb5\x2f\xfd") || bytes.view().starts_with("\x50\x2a\x4d\x18");
  if (!is_gzip && !is_zstd) return bytes;
  Spool out(scratch);
  (is_gzip ? gunzip : unzstd)(bytes, place, out);
  return std::move(out).finish();
}

}  // namespace burnish
