#include "text/response_template.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/reply/contents.h"

namespace burnish {
namespace {

using tokenizer::Regex;

void require_known_keys(const Json& object, std::initializer_list<std::string_view> keys) {
  if (!object.is_object()) throw InputError(fmt::format("it has {} in place of an object.", describe(object)));
  for (const auto& [key, value] : object.items()) {
    if (!is_among(key, keys)) throw InputError(fmt::format("the key {} is unknown.", in_quotes(key)));
  }
}

/// Under `key` is a text or a list of texts, or else under "KEY_pattern" a regular expression.
std::optional<Regex> delimiter_of(const Json& definition, const std::string& key) {
  if (has(definition, key + "_pattern")) return reply::python_regex(field<std::string>(definition, key + "_pattern"));
  if (!has(definition, key)) return std::nullopt;
  std::vector<std::string> texts(definition[key].begin(), definition[key].end());
  std::ranges::stable_sort(texts, std::greater(), &std::string::size);
  std::string pattern;
  for (const std::string& text : texts)
    pattern += fmt::format(R"({}\Q{}\E)", pattern.empty() ? "" : "|", replaced(text, R"(\E)", R"(\E\\E\Q)"));
  return Regex::perl(pattern);
}

/// The shape, with each text of the form "{name.key}" replaced by that part of the scope.
Json filled_in(const Json& shape, const Json& scope) {
  static const Regex reference = Regex::perl(R"(\A\{(?P<path>\w+(?:\.\w+)*)\}\z)");
  if (shape.is_structured()) {
    Json all = shape;
    for (Json& item : all) item = filled_in(item, scope);
    return all;
  }
  auto match = shape.is_string() ? reference.search(shape.get_ref<const std::string&>(), 0) : std::nullopt;
  if (!match) return shape;
  const Json::json_pointer path("/" + replaced(match->groups["path"], ".", "/"));
  if (!scope.contains(path)) throw InputError(fmt::format("the reply has nothing for {}.", describe(shape)));
  return scope[path];
}

Json without_marks(const Json& value) {
  const std::string text = to_line(value);
  return text.find(text_mark) == npos ? value : Json::parse(replaced(text, text_mark, ""));
}

}  // namespace

struct ResponseTemplate::Field {
  Field(std::string key, const Json& definition)
      : name(std::move(key)),
        kind(field<std::string>(definition, "content", "text")),
        opening(delimiter_of(definition, "open")),
        closing(delimiter_of(definition, "close")),
        parser(reply::content_parser(kind, member(definition, "content_args"))),
        shape(member(definition, "transform")),
        shapes_each(field(definition, "transform_each", false)),
        repeats(field(definition, "repeats", false)),
        is_optional(field(definition, "optional", true)),
        states_types(has(member(definition, "content_args"), "value_parser_by")) {
    require_known_keys(definition, {"open", "open_pattern", "close", "close_pattern", "content", "content_args",
                                    "repeats", "join", "optional", "transform", "transform_each"});
    if (has(definition, "join")) separator = field<std::string>(definition, "join");
  }

  [[nodiscard]] Json value_of(std::string_view text, Json scope) const {
    Json content = parser(text);
    if (shape.is_null()) return content;
    if (!shapes_each) {
      scope["content"] = std::move(content);
      return filled_in(shape, scope);
    }
    if (!content.is_array() || !std::ranges::all_of(content, &Json::is_object))
      throw InputError(fmt::format("{} is no list of objects.", name));
    for (Json& item : content) {
      for (const auto& [key, group] : scope.items()) item.emplace(std::string(key), Json(group));
      item = filled_in(shape, item);
    }
    return content;
  }

  std::string name;
  std::string kind;
  /// The one field without it takes all text that no other does.
  std::optional<Regex> opening;
  std::optional<Regex> closing;
  reply::ContentParser parser;
  Json shape;
  bool shapes_each;
  bool repeats;
  bool is_optional;
  /// Whether the model says itself which type each value has.
  bool states_types;
  std::optional<std::string> separator;
};

struct ResponseTemplate::Parts {
  Json defaults;
  /// What it last matches in a prompt comes before the message.
  std::optional<Regex> anchor;
  /// By name.
  std::vector<Field> fields;
};

/// One pass over a reply.
class ResponseTemplate::Reading {
 public:
  Reading(const Parts& parts, std::string text, const Json& tools, bool is_whole)
      : parts_(parts), text_(std::move(text)), tools_(tools), is_whole_(is_whole), message_(parts.defaults) {
    const auto found = std::ranges::find_if(parts.fields, [](const Field& one) { return !one.opening; });
    current_ = rest_ = found == parts.fields.end() ? nullptr : &*found;
  }

  Json message() {
    // Two delimiters that match no text could follow each other for ever.
    for (int idle = 0; idle < 3;) {
      const size_t before = position_;
      if (!advance()) break;
      idle = position_ > before ? 0 : idle + 1;
    }
    if (is_whole_ || (current_ != nullptr && current_->kind == "text" && current_->shape.is_null())) close();
    for (const Field& one : parts_.fields) {
      if (is_whole_ && !one.is_optional && !message_.contains(one.name))
        throw InputError(fmt::format("the reply has no {}.", one.name));
      const Json& value = member(message_, one.name);
      if ((value.empty() || value == Json("")) && !parts_.defaults.contains(one.name)) message_.erase(one.name);
    }
    return message_;
  }

 private:
  struct Delimiter {
    Regex::Match match;
    /// Null for one that closes.
    const Field* opens = nullptr;
  };

  /// The first. Of those that start together, one that is not settled, and then the longest.
  [[nodiscard]] std::optional<Delimiter> next_delimiter() const {
    const auto rank = [](const Regex::Match& match) {
      return std::tuple(match.span.begin, !match.is_partial, npos - match.span.end);
    };
    std::optional<Delimiter> best;
    const auto look_for = [&](const std::optional<Regex>& pattern, const Field* opens) {
      auto match = pattern ? pattern->search(text_, position_, is_whole_) : std::nullopt;
      if (match && (!best || rank(*match) < rank(best->match))) best = {*std::move(match), opens};
    };
    for (const Field& one : parts_.fields) {
      if (current_ == rest_) look_for(one.opening, &one);
    }
    if (current_ != nullptr) look_for(current_->closing, nullptr);
    return best;
  }

  /// Takes the text through the next delimiter. Returns whether there was one.
  bool advance() {
    const std::optional<Delimiter> next = next_delimiter();
    body_ += std::string_view(text_).substr(position_, next ? next->match.span.begin - position_ : npos);
    if (!next || next->match.is_partial) return false;
    position_ = next->match.span.end;
    if (next->opens != nullptr) {
      close();
      current_ = next->opens;
    }
    for (const auto& [name, group] : next->match.groups) groups_[name] = group;
    if (next->opens == nullptr) close();
    return true;
  }

  void close() {
    if (current_ != nullptr && (current_ != rest_ || !body_.empty())) {
      Json value = without_marks(current_->value_of(body_, groups_));
      if (!current_->states_types)
        reply::cast_arguments(value, tools_, current_->kind == "json" || current_->kind == "python-call-list");
      Json& held = message_[current_->name];
      if (current_->separator && !value.is_string()) throw InputError(fmt::format("{} is no text.", current_->name));
      if (current_->separator && held.is_string()) {
        held = held.get<std::string>() + *current_->separator + value.get<std::string>();
      } else if (current_->repeats && !current_->separator) {
        held.push_back(std::move(value));
      } else {
        held = std::move(value);
      }
    }
    current_ = rest_;
    body_.clear();
    groups_.clear();
  }

  const Parts& parts_;
  std::string text_;
  const Json& tools_;
  bool is_whole_;
  Json message_;
  size_t position_ = 0;
  const Field* rest_;
  const Field* current_;
  std::string body_;
  Json groups_ = Json::object();
};

ResponseTemplate::ResponseTemplate(const Json& definition) {
  require_known_keys(definition, {"version", "defaults", "fields", "start_anchor", "start_anchor_pattern"});
  if (field<int64_t>(definition, "version", 1) != 1) throw InputError("it has a version other than 1.");
  try {
    Parts parts{definition.value("defaults", Json::object()), delimiter_of(definition, "start_anchor")};
    for (const auto& [name, one] : definition.at("fields").items()) parts.fields.emplace_back(name, one);
    std::ranges::sort(parts.fields, {}, &Field::name);
    if (!parts.anchor || !parts.defaults.is_object())
      throw InputError("it needs a start_anchor, and an object for defaults.");
    parts_ = std::make_shared<const Parts>(std::move(parts));
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("it has a value of the wrong type: {}", error.what()));
  }
}

Json ResponseTemplate::parse(std::string_view prompt, std::string_view reply, const Json& tools, bool is_whole) const {
  size_t start = prompt.size();
  for (auto match = parts_->anchor->search(prompt, 0); match;) {
    start = match->span.end;
    match = start > match->span.begin ? parts_->anchor->search(prompt, start) : std::nullopt;
  }
  try {
    return Reading(*parts_, std::string(prompt.substr(start)).append(reply), tools, is_whole).message();
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("the reply does not suit its template: {}", error.what()));
  }
}

}  // namespace burnish
