#include "cli/listing.h"

#include <algorithm>
#include <sstream>

namespace burnish::listing {

Options options_in(const OptionTable& table, const OptionTable& like) {
  Options all;
  for (const Option& option : table.options()) {
    const Option* same = like.find(option.name);
    if (same == nullptr || same->help != option.help || same->default_value != option.default_value ||
        same->choices != option.choices)
      all.push_back(&option);
  }
  return all;
}

std::vector<Section> sections_of(const Options& options) {
  std::vector<Section> sections;
  for (const Option* option : options) {
    if (option->effect != Option::Effect::honoured) continue;
    auto section = std::ranges::find(sections, option->section, &Section::first);
    if (section == sections.end()) section = sections.insert(section, {option->section, {}});
    section->second.push_back(option);
  }
  return sections;
}

std::string wrapped(const std::string& text, size_t indent, size_t width) {
  std::istringstream words(text);
  std::string result;
  size_t column = width;
  for (std::string word; words >> word; column += word.size() + 1) {
    const bool fits = column + word.size() < width;
    result += fits ? " " : (result.empty() ? "" : "\n") + std::string(indent, ' ');
    result += word;
    if (!fits) column = indent;
  }
  return result + "\n";
}

bool is_listed(const CommandEntry& entry) { return entry.options_of.empty() || entry.options_of == commands()[0].name; }

std::string verb_of(const CommandEntry& entry) { return entry.name.substr(0, entry.name.find(' ')); }

std::string listed_name(const CommandEntry& entry) {
  return entry.options_of.empty() ? entry.name : verb_of(entry) + " METHOD";
}

}  // namespace burnish::listing
