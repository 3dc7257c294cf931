#include "text/chat/renderer.h"

#include <utility>
#include <vector>

#include <fmt/format.h>

#include "core/error.h"
#include "text/chat/pieces.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"

namespace burnish::chat {
namespace {

using jinja::Entry;
using jinja::Heap;
using jinja::Mapping;
using jinja::Mark;
using jinja::no_message;
using jinja::Value;

Value string_of(Heap& heap, std::string_view bytes, int32_t message) {
  if (message == no_message) return heap.borrow(bytes);
  const Mark* mark = heap.make(Mark{Mark::Kind::data, message, 0, bytes.size()});
  return Value(heap.make(jinja::Text{.bytes = bytes, .marks = {mark, 1}}));
}

/// A value that points into `json`, and is marked as a part of `message`.
Value value_of(Heap& heap, const Json& json, int32_t message = no_message) {
  const Heap::Nesting nesting(heap);
  if (json.is_string()) return string_of(heap, json.get_ref<const std::string&>(), message);
  if (json.is_boolean()) return Value(json.get<bool>());
  if (json.is_number_unsigned()) return Value(json.get<uint64_t>());
  if (json.is_number_integer()) return Value(json.get<int64_t>());
  if (json.is_number_float()) return Value(json.get<double>());
  if (json.is_array()) {
    const std::span<Value> items = heap.array<Value>(json.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = value_of(heap, json[i], message);
    return Value(heap.make(jinja::Sequence{.items = items, .message = message}));
  }
  if (!json.is_object()) return Value::none();
  const std::span<Entry> entries = heap.array<Entry>(json.size());
  auto entry = entries.begin();
  for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
    *entry++ = {string_of(heap, key, message), value_of(heap, item, message)};
  }
  return Value(heap.make(Mapping{.entries = entries, .message = message}));
}

const Json* reasoning_of(const Json& message) {
  for (const std::string_view key : {"reasoning_content", "thinking", "reasoning"}) {
    if (has(message, key)) return &message[key];
  }
  return nullptr;
}

/// A message as transformers passes it on: without its null fields, and with its reasoning under the two names that
/// templates read.
Value message_of(Heap& heap, const Json& json, int32_t index) {
  const std::span<Entry> room = heap.array<Entry>(json.size() + 2);
  Mapping* message = heap.make(Mapping{.message = index, .is_whole_message = true});
  const Json* reasoning = reasoning_of(json);
  const auto put = [&](std::string_view key, const Json& field) {
    // The role is left unmarked because templates make their headers of it.
    const Value value = value_of(heap, field, key == "role" ? no_message : index);
    if (Value* earlier = reasoning == nullptr ? nullptr : message->find(key)) {
      *earlier = value;
    } else {
      message->entries = room.first(message->entries.size() + 1);
      message->entries.back() = {heap.borrow(key), value};
    }
  };
  if (reasoning != nullptr) put("thinking", *reasoning);
  for (const auto& [key, field] : json.get_ref<const Json::object_t&>()) {
    if (!field.is_null()) put(key, field);
  }
  if (reasoning != nullptr) put("reasoning_content", *reasoning);
  return Value(message);
}

void check_shape(const Chat& chat) {
  const auto expect = [](bool holds, std::string_view what, const Json& found, std::string_view rule) {
    if (holds) return;
    throw InputError(fmt::format("{} is {}, but must be {}.", what, describe(found), rule), "Fix the chat.");
  };
  expect(chat.messages.is_array(), "\"messages\"", chat.messages, "a list");
  if (chat.messages.empty()) throw InputError("the chat has no messages.", "Give it at least one.");
  for (const Json& message : chat.messages) expect(message.is_object(), "a message", message, "an object");
  expect(chat.tools.is_array() || chat.tools.is_null(), "\"tools\"", chat.tools, "a list");
  for (const Json& tool : chat.tools) expect(tool.is_object(), "a tool", tool, "an object with its JSON schema");
  expect(chat.variables.is_object() || chat.variables.is_null(), "the template's variables", chat.variables,
         "an object");
}

}  // namespace

Renderer::Renderer(std::string source, std::string origin, SpecialTokens special_tokens, std::time_t now)
    : source_(std::move(source)),
      origin_(std::move(origin)),
      special_tokens_(std::move(special_tokens)),
      now_(now),
      program_(jinja::parse(source_, origin_)) {}

jinja::Output Renderer::render(const Chat& chat, const Request& request) const {
  if (is_blank(source_)) {
    throw InputError(fmt::format("{}: the chat template is empty.", origin_),
                     "Restore it, or pass another with --chat_template_path.");
  }
  check_shape(chat);
  Heap heap;
  heap.now = now_;
  const std::span<Value> messages = heap.array<Value>(request.messages);
  for (size_t i = 0; i < messages.size(); ++i) {
    messages[i] = message_of(heap, chat.messages[i], request.with_marks ? static_cast<int32_t>(i) : no_message);
  }

  std::vector<jinja::Named> variables;
  variables.reserve(special_tokens_.size() + chat.variables.size() + 4);
  for (const auto& [name, token] : special_tokens_) variables.push_back({name, heap.borrow(token)});
  variables.push_back({"documents", Value::none()});
  variables.push_back({"tools", value_of(heap, chat.tools)});
  for (auto variable = chat.variables.begin(); variable != chat.variables.end(); ++variable) {
    variables.push_back({variable.key(), value_of(heap, *variable)});
  }
  variables.push_back({"messages", heap.view(messages)});
  variables.push_back({"add_generation_prompt", Value(request.add_generation_prompt)});
  return jinja::Evaluator(*program_, heap, variables, request.with_marks).run(origin_);
}

std::string_view Renderer::special_token(const std::string& name) const {
  const auto found = special_tokens_.find(name);
  return found == special_tokens_.end() ? std::string_view() : found->second;
}

}  // namespace burnish::chat
