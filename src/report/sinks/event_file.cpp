#include "report/sinks/event_file.h"

#include <bit>

namespace burnish::event_file {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T from_bytes(std::string_view bytes) {
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// Fields of a message, by their numbers.
std::string integer(uint64_t field, uint64_t value) { return varint(field << 3) + varint(value); }
std::string real(uint64_t field, double value) { return varint(field << 3 | 1) + bytes_of(value); }
std::string real(uint64_t field, float value) { return varint(field << 3 | 5) + bytes_of(value); }
std::string nested(uint64_t field, std::string_view bytes) {
  return (varint(field << 3 | 2) + varint(bytes.size())).append(bytes);
}

/// CRC-32C, rotated and offset as TFRecord has it.
std::string checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78U;
  }
  return bytes_of<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

enum EventField { wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7 };
enum ValueField { value_tag = 1, simple_value = 2, tensor = 8, metadata = 9 };

std::string record(double time, const std::string& fields) {
  const std::string event = real(wall_time, time) + fields;
  const std::string length = bytes_of<uint64_t>(event.size());
  return length + checksum(length) + event + checksum(event);
}

/// A reader refuses a text that is not UTF-8.
std::string as_utf8(const std::string& text) { return Json::parse(to_line(text)); }

}  // namespace

std::string header(double time) {
  const std::string status_start = integer(1, 1);
  return record(time, nested(file_version, "brain.Event:2")) + record(time, nested(session_log, status_start));
}

std::string text(double time, std::string_view tag, std::string_view markdown) {
  const std::string dtype_string = integer(1, 7);
  const std::string plugin = nested(1, nested(1, "text"));
  const std::string value =
      nested(value_tag, tag) + nested(tensor, dtype_string + nested(8, markdown)) + nested(metadata, plugin);
  return record(time, nested(summary, nested(1, value)));
}

std::string scalars(const LogLine& line) {
  std::string values;
  for (const auto& [name, value] : line.metrics)
    values += nested(1, nested(value_tag, as_utf8(tag_of(name))) + real(simple_value, static_cast<float>(value)));
  return record(line.time, integer(step, line.step) + nested(summary, values));
}

std::vector<double> times_of_scalars(std::string_view file) {
  constexpr size_t before = 12;
  constexpr size_t after = 4;
  constexpr size_t time_bytes = 9;
  std::vector<double> times;
  while (file.size() >= before + after) {
    const auto length = from_bytes<uint64_t>(file);
    if (length <= time_bytes || length > file.size() - before - after) break;
    // Only those have a step.
    if (file[before + time_bytes] == step << 3) times.push_back(from_bytes<double>(file.substr(before + 1)));
    file.remove_prefix(before + length + after);
  }
  return times;
}

}  // namespace burnish::event_file
