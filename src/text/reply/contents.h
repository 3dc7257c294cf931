#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/formats/json.h"
#include "text/tokenizer/regex.h"

namespace burnish::reply {

/// From the text of a field to its value. Throws InputError when the text has another form.
using ContentParser = std::function<Json(std::string_view text)>;

/// The one that a response template names in "content". Throws InputError for an unknown name or bad arguments.
ContentParser content_parser(const std::string& name, const Json& arguments);

/// A pattern as Python writes it.
tokenizer::Regex python_regex(std::string pattern);

/// Gives the arguments of the calls in `value` the types that their tools declare, where they are text that spells
/// such a value. With `has_quotes`, the model could have left the quotes off, so text stays where text is allowed.
void cast_arguments(Json& value, const Json& tools, bool has_quotes);

}  // namespace burnish::reply
