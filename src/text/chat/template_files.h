#pragma once

#include <map>
#include <string>

#include "io/files/files.h"

namespace burnish::chat {

struct TemplateSource {
  std::string text;
  /// Names it in errors.
  std::string origin;
};

/// A model folder's templates by name; a single one is called "default". They come from the first of these that has
/// any: chat_template.jinja with additional_chat_templates/, tokenizer_config.json, chat_template.json.
std::map<std::string, TemplateSource> read_template_files(const Path& folder);

}  // namespace burnish::chat
