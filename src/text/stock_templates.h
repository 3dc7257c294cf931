#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace burnish {

/// The names that Axolotl gives to chat formats, for those that Burnish can write.
std::vector<std::string> stock_template_names();

/// The Jinja template that the option chat_template stands for: the option itself, or the format that it names. None
/// when that is `own`, the model's template, which may be empty. Throws InputError for any other text.
std::optional<std::string> chat_template_for(const std::string& option, std::string_view own);

}  // namespace burnish
