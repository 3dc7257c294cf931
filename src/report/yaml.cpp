#include "report/yaml.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/options.h"
#include "core/strings.h"

namespace burnish {
namespace {

bool needs_no_quotes(const std::string& text) {
  const std::string word = lower_case(text);
  return word.size() > 1 && (word[0] == '/' || (word[0] >= 'a' && word[0] <= 'z')) &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-./") == std::string::npos && !as_boolean(word) &&
         word != "null" && word != "none";
}

/// JSON's form, but YAML refuses more characters, or takes them for line ends.
std::string in_yaml_quotes(const std::string& text) {
  const std::string json = to_line(text);
  std::string result;
  for (std::string_view left = json; !left.empty();) {
    const size_t length = utf8_length(left);
    uint32_t code = static_cast<unsigned char>(left[0]) & (length == 1 ? 0x7FU : 0xFFU >> (length + 1));
    for (const char byte : left.substr(1, length - 1)) code = code << 6 | (static_cast<unsigned char>(byte) & 0x3FU);
    const bool is_special = (code >= 0x7F && code <= 0x9F) || code == 0x2028 || code == 0x2029 || code == 0xFEFF ||
                            code == 0xFFFE || code == 0xFFFF;
    result += is_special ? fmt::format("\\u{:04x}", code) : left.substr(0, length);
    left.remove_prefix(length);
  }
  return result;
}

}  // namespace

std::string to_yaml(const Json& value) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    return needs_no_quotes(text) ? text : in_yaml_quotes(text);
  }
  if (value.is_array()) {
    std::vector<std::string> items;
    for (const Json& item : value) items.push_back(to_yaml(item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  std::string text = to_line(value);
  // Without a point, 2e-05 is text in YAML 1.1.
  if (value.is_number_float() && text.find('.') == std::string::npos && text.find('e') != std::string::npos)
    text.insert(text.find('e'), ".0");
  return text;
}

}  // namespace burnish
