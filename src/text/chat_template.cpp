#include "text/chat_template.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/chat/renderer.h"
#include "text/chat/template_files.h"
#include "text/chat/turn_finder.h"

namespace burnish {
namespace {

std::vector<CopiedSpan> copied_in(const jinja::Output& output) {
  std::vector<CopiedSpan> spans;
  for (const jinja::Mark& mark : output.marks) {
    if (mark.kind == jinja::Mark::Kind::data)
      spans.push_back({static_cast<size_t>(mark.message), {mark.begin, mark.end}});
  }
  std::ranges::stable_sort(spans, {}, [](const CopiedSpan& copied) { return copied.span.begin; });
  return spans;
}

}  // namespace

struct ChatTemplate::Parts {
  Parts(chat::TemplateSource source, SpecialTokens special_tokens, std::time_t now)
      : renderer(std::move(source.text), std::move(source.origin), std::move(special_tokens), now),
        turn_format(chat::learn_turn_format(renderer)) {}

  chat::Renderer renderer;
  chat::TurnFormat turn_format;
};

ChatTemplate::ChatTemplate(std::string source, std::string origin, SpecialTokens special_tokens, std::time_t now)
    : parts_(std::make_shared<const Parts>(chat::TemplateSource{std::move(source), std::move(origin)},
                                           std::move(special_tokens), now)) {}

std::optional<ChatTemplate> ChatTemplate::of_model(const Path& folder, SpecialTokens special_tokens, std::time_t now) {
  const std::map<std::string, chat::TemplateSource> sources = chat::read_template_files(folder);
  if (sources.empty()) return std::nullopt;
  const auto usual = sources.find("default");
  if (usual == sources.end()) {
    std::vector<std::string> names;
    names.reserve(sources.size());
    for (const auto& [name, source] : sources) names.push_back(in_quotes(name));
    throw InputError(fmt::format("{}: has the chat templates {}, but none called \"default\".", folder.string(),
                                 fmt::join(names, ", ")),
                     "Choose one with --chat_template_path.");
  }
  std::shared_ptr<const Parts> for_tools;
  if (const auto found = sources.find("tool_use"); found != sources.end()) {
    for_tools = std::make_shared<const Parts>(found->second, special_tokens, now);
  }
  ChatTemplate result(usual->second.text, usual->second.origin, std::move(special_tokens), now);
  result.parts_for_tools_ = std::move(for_tools);
  return result;
}

std::string ChatTemplate::render(const Chat& chat) const {
  return parts_for(chat).renderer.render(chat, {chat.messages.size(), chat.add_generation_prompt, false}).text;
}

RenderedChat ChatTemplate::render_with_origins(const Chat& chat) const {
  jinja::Output output = parts_for(chat).renderer.render(chat, {chat.messages.size(), chat.add_generation_prompt});
  std::vector<CopiedSpan> copied = copied_in(output);
  return {std::move(output.text), std::move(copied)};
}

RenderedChat ChatTemplate::render_with_spans(const Chat& chat) const {
  const Parts& parts = parts_for(chat);
  jinja::Output output = parts.renderer.render(chat, {chat.messages.size(), chat.add_generation_prompt});
  std::vector<CopiedSpan> copied = copied_in(output);
  RenderedChat rendered = chat::find_turns(parts.renderer, parts.turn_format, chat, std::move(output));
  rendered.copied = std::move(copied);
  return rendered;
}

const std::string& ChatTemplate::origin() const { return parts_->renderer.origin(); }

const std::string& ChatTemplate::source() const { return parts_->renderer.source(); }

bool ChatTemplate::reads_clock() const {
  const auto reads = [](const auto& parts) {
    return parts && parts->renderer.source().find("strftime_now") != std::string::npos;
  };
  return reads(parts_) || reads(parts_for_tools_);
}

const ChatTemplate::Parts& ChatTemplate::parts_for(const Chat& chat) const {
  return parts_for_tools_ && !chat.tools.is_null() ? *parts_for_tools_ : *parts_;
}

}  // namespace burnish
