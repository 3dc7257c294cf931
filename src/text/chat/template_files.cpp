#include "text/chat/template_files.h"

#include <system_error>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish::chat {
namespace {

using Sources = std::map<std::string, TemplateSource>;

/// A link to nothing counts, so that reading it says what is wrong.
bool is_present(const Path& path) {
  std::error_code error;
  return std::filesystem::exists(std::filesystem::symlink_status(path, error));
}

Sources read_jinja_files(const Path& folder) {
  Sources sources;
  const auto add = [&](const std::string& name, const Path& file) {
    sources[name] = {read_text_file(file), file.string()};
  };
  if (const Path file = folder / "chat_template.jinja"; is_present(file)) add("default", file);
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "additional_chat_templates", no_folder)) {
    const std::string name = entry.path().stem().string();
    if (entry.path().extension() == ".jinja" && !name.starts_with('.')) add(name, entry.path());
  }
  return sources;
}

Sources read_config(const Path& file) {
  if (!is_present(file)) return {};
  const Json config = read_json_object(file);
  if (!has(config, "chat_template")) return {};
  const Json& templates = config["chat_template"];

  Sources sources;
  const auto add = [&](const Json& name, const Json& text) {
    if (!name.is_string() || !text.is_string()) {
      throw InputError(fmt::format(R"({}: "chat_template" must be text, or a list of objects with a "name" and a )"
                                   R"("template" that are text.)",
                                   file.string()),
                       "Fix the file, or pass a template with --chat_template_path.");
    }
    const std::string key = name.get<std::string>();
    const std::string label = templates.is_string() ? "" : " " + in_quotes(key);
    sources[key] = {text.get<std::string>(), fmt::format("{} (chat_template{})", file.string(), label)};
  };
  if (templates.is_object()) {
    for (const auto& [name, text] : templates.items()) add(name, text);
  } else if (templates.is_array()) {
    for (const Json& named : templates) {
      add(has(named, "name") ? named["name"] : Json(), has(named, "template") ? named["template"] : Json());
    }
  } else {
    add("default", templates);
  }
  return sources;
}

}  // namespace

Sources read_template_files(const Path& folder) {
  Sources sources = read_jinja_files(folder);
  if (sources.empty()) sources = read_config(folder / "tokenizer_config.json");
  if (sources.empty()) sources = read_config(folder / "chat_template.json");
  return sources;
}

}  // namespace burnish::chat
