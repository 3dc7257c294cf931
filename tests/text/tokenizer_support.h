#pragma once

#include <string>
#include <string_view>

#include "io/formats/json.h"
#include "support/files.h"
#include "text/tokenizer.h"

namespace burnish::testing {

/// A file of tests/golden/tokens.
inline Json golden_tokens(const std::string& name) { return read_json_object(golden_path("tokens/" + name)); }

/// The whole tokenizer.json of one case of pipelines.json.
inline Json golden_pipeline(const std::string& name) {
  static const Json models = golden_tokens("inputs.json");
  static const Json cases = golden_tokens("pipelines.json");
  Json file = cases.at(name).at("pipeline");
  Json model = models.at(file.at("base").get<std::string>());
  model.update(file.value("model", Json::object()));
  file["model"] = std::move(model);
  file.erase("base");
  return file;
}

/// Writes the files of one case of folders.json.
inline void write_golden_folder(const TempFolder& folder, const std::string& name) {
  const Json files = golden_tokens("folders.json").at(name);
  for (const std::string file : files.at("vocabulary")) folder.write(file, read_file(golden_path("tokens/" + file)));
  for (const auto& [file, config] : files.at("configs").items()) folder.write(file, config.dump());
}

inline Tokenizer load_tokenizer_json(const Json& file) {
  const TempFolder folder;
  folder.write("tokenizer.json", file.dump());
  return Tokenizer::load(folder.path());
}

inline Tokenizer load_golden_folder(const std::string& name) {
  const TempFolder folder;
  write_golden_folder(folder, name);
  return Tokenizer::load(folder.path());
}

}  // namespace burnish::testing
