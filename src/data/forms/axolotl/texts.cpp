// Axolotl's types whose rows become plain text.

#include <map>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/axolotl/schema.h"
#include "data/forms/row_fields.h"
#include "io/formats/json_keys.h"

namespace burnish {
namespace {

/// As Python's str.format does for plain names. What is filled in is never read as a format itself.
std::string filled(std::string_view format, const std::map<std::string, std::string_view, std::less<>>& values) {
  std::string text;
  for (size_t at = 0; at < format.size(); ++at) {
    const char letter = format[at];
    if (letter != '{' && letter != '}') {
      text += letter;
    } else if (format.substr(at + 1).starts_with(letter)) {
      text += format[++at];
    } else {
      const size_t end = format.find('}', at);
      const auto value = end > at && end != npos ? values.find(format.substr(at + 1, end - at - 1)) : values.end();
      if (value == values.end()) {
        throw InputError(
            fmt::format("the type's format has {}, which is no field of it.", in_quotes(format.substr(at))),
            "Use {instruction}, {input} and {system} where Axolotl does, and write a plain brace twice.");
      }
      text += value->second;
      at = end;
    }
  }
  return text;
}

class Instructions final : public RowSchema {
 public:
  explicit Instructions(const Json& formats)
      : instruction_(field<std::string>(formats, "field_instruction", "instruction")),
        input_(field<std::string>(formats, "field_input", "input")),
        output_(field<std::string>(formats, "field_output", "output")),
        system_(field<std::string>(formats, "field_system", "system")),
        usual_system_(field<std::string>(formats, "system_prompt", "")),
        system_format_(field<std::string>(formats, "system_format", "{system}")),
        format_(field<std::string>(formats, "format", "{instruction} {input} ")),
        no_input_format_(field<std::string>(formats, "no_input_format", "{instruction} ")) {
    refuse_other_keys(formats,
                      {"field_instruction", "field_input", "field_output", "field_system", "system_prompt",
                       "system_format", "format", "no_input_format"},
                      "a type");
    for (const char* input : {"", "text"}) static_cast<void>(prompt("text", "text", input));
  }

  [[nodiscard]] std::vector<std::string> columns() const override { return {instruction_, output_}; }

  [[nodiscard]] Json translate(const Json& row) const override {
    const auto optional = [&](const std::string& column) { return has(row, column) ? text_field(row, column) : ""; };
    const std::string system = row.contains(system_) ? optional(system_) : usual_system_;
    const std::string asked = prompt(system, text_field(row, instruction_), optional(input_));
    if (row.contains(output_) && is_blank(row, output_))
      throw UnusableRow(fmt::format("{} is empty, so there is no answer to learn.", in_quotes(output_)));
    return marked_as_axolotl({{"prompt", asked}, {"completion", text_field(row, output_)}}, row,
                             {instruction_, input_, output_, system_});
  }

 private:
  [[nodiscard]] std::string prompt(std::string_view system, std::string_view instruction,
                                   std::string_view input) const {
    return (system.empty() ? "" : filled(system_format_, {{"system", system}})) +
           (input.empty() ? filled(no_input_format_, {{"instruction", instruction}})
                          : filled(format_, {{"instruction", instruction}, {"input", input}}));
  }

  /// The names of the columns.
  std::string instruction_;
  std::string input_;
  std::string output_;
  std::string system_;

  std::string usual_system_;
  std::string system_format_;
  std::string format_;
  std::string no_input_format_;
};

class Texts final : public RowSchema {
 public:
  explicit Texts(const Json& keys)
      : column_(field<std::string>(keys, "field", field<std::string>(keys, "text_column", "text"))) {
    refuse_other_keys(keys, {"type", "field", "text_column"}, "an entry of this type");
  }

  [[nodiscard]] std::vector<std::string> columns() const override { return {column_}; }

  [[nodiscard]] Json translate(const Json& row) const override {
    return marked_as_axolotl({{"text", text_field(row, column_)}}, row, {column_});
  }

 private:
  std::string column_;
};

}  // namespace

std::unique_ptr<RowSchema> axolotl_instructions(const Json& formats) { return std::make_unique<Instructions>(formats); }

std::unique_ptr<RowSchema> axolotl_texts(const Json& keys) { return std::make_unique<Texts>(keys); }

}  // namespace burnish
