#include "serve/episodes.h"

#include <set>

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {
namespace {

/// Clients drop thoughts, give calls new ids, and trim or reorder what they send back.
bool says_the_same(const Message& one, const Message& other) {
  const auto words = [](const Message& message) {
    nlohmann::json all = {message.role, message.content};
    if (message.content.is_string()) all[1] = trimmed(message.content.get_ref<const std::string&>());
    for (const ToolCall& call : message.tool_calls) all.push_back(nlohmann::json::array({call.name, call.arguments}));
    return all;
  };
  return one.is_assistant() ? words(one) == words(other) : one.role == other.role && one.content == other.content;
}

}  // namespace

Episodes::Turn::Turn(Episodes& episodes, const std::string& name, ApiRequest& request, const ServedModel& model)
    : episodes_(episodes), request_(request), model_(model) {
  const std::scoped_lock lock(episodes_.mutex_);
  std::list<Thread>& threads = episodes_.threads_;
  label_ = fmt::format("{}/{}", name, episodes_.turns_[name]++);
  thread_ = std::ranges::find_if(
      threads, [&](const Thread& one) { return one.episode.name == name && !one.is_busy && continues(one); });
  if (thread_ == threads.end()) thread_ = threads.insert(threads.end(), Thread{.episode = {.name = name}});
  thread_->is_busy = true;
  if (chat_) request.prompts[0] = model.formatter.as_prompt(chat_->tokens());
}

bool Episodes::Turn::continues(const Thread& earlier) {
  if (model_.formatter.decoder_start() || request_.is_chat != earlier.chat.has_value()) return false;
  if (!request_.is_chat) {
    const std::vector<TokenId>& tokens = earlier.episode.trajectory.example.tokens;
    return std::ranges::mismatch(tokens, request_.prompts[0].tokens).in1 == tokens.end();
  }
  const Conversation& before = earlier.chat->chat();
  const Conversation& now = request_.chat;
  const auto [left, added] = std::ranges::mismatch(before.messages, now.messages, says_the_same);
  if (left != before.messages.end() || added == now.messages.end() || added->is_assistant() ||
      before.tools != now.tools || before.variables != now.variables)
    return false;
  Messages more(added, now.messages.end());
  // The template sees calls without the ids that the client knows them by.
  for (Message& message : more) message.others.erase("tool_call_id");
  chat_ = earlier.chat->followed_by(more);
  return chat_.has_value();
}

Episodes::Turn::~Turn() {
  if (is_finished_) return;
  const std::scoped_lock lock(episodes_.mutex_);
  thread_->is_busy = false;
  if (thread_->episode.trajectory.example.tokens.empty()) episodes_.threads_.erase(thread_);
}

void Episodes::Turn::finish(const RequestProgress& progress, const ApiResponse& response) {
  if (request_.max_tokens == 0) return;
  const bool is_as_trained =
      !progress.has_several_versions &&
      field(request_.sampling, "temperature", model_.sampling.temperature) == model_.sampling.temperature;
  const std::scoped_lock lock(episodes_.mutex_);
  for (size_t index = 0; index < progress.sequences.size(); ++index) {
    const Completion& completion = progress.sequences[index].completion;
    const Example& prompt = request_.prompts[index / request_.samples];
    Thread& thread =
        index == 0 ? *thread_ : episodes_.threads_.emplace_back(Thread{.episode = {.name = thread_->episode.name}});
    auto& [name, trajectory, version] = thread.episode;
    if (trajectory.example.tokens.empty()) {
      const std::vector<TokenId>& source = prompt.side_input.empty() ? prompt.tokens : prompt.side_input.tokens;
      trajectory.example = prompt;
      trajectory.example.record = to_line(
          {{"prompt", request_.is_chat ? json_of(request_.chat.messages)
                                       : Json(model_.formatter.tokenizer().decode(source, Specials::without))}});
      thread.messages = request_.chat.messages.size();
      version = *progress.version;
    }
    trajectory.add_turn(prompt.tokens, completion.tokens, completion.log_probs);
    trajectory.ended = completion.ended;
    trajectory.is_off_policy = trajectory.is_off_policy || !is_as_trained || version != progress.version;
    if (!request_.is_chat) continue;
    thread.chat = chat_ ? *chat_ : LiveChat(*model_.reader, request_.chat, prompt.tokens);
    thread.chat->add_reply(completion.tokens, response.message_of(index, progress.sequences[index]));
    const Messages& messages = thread.chat->chat().messages;
    trajectory.messages = to_line(json_of({messages.begin() + static_cast<int64_t>(thread.messages), messages.end()}));
  }
  thread_->is_busy = false;
  is_finished_ = true;
}

std::vector<Episode> Episodes::take(const std::optional<std::vector<std::string>>& names) {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> busy;
  std::set<std::string> ready;
  for (const Thread& thread : threads_) (thread.is_busy ? busy : ready).insert(thread.episode.name);
  std::map<std::string, size_t> places;
  for (const std::string& name : names.value_or(std::vector<std::string>())) {
    if (name.empty() || !ready.contains(name) || busy.contains(name) || !places.emplace(name, places.size()).second) {
      throw InputError(fmt::format("the episode {} has had no answer, is still being answered, or was taken before.",
                                   in_quotes(name)),
                       "Take each once, when its agent has finished.");
    }
  }
  std::vector<Episode> all(places.size());
  std::erase_if(threads_, [&](Thread& thread) {
    Episode& part = thread.episode;
    if (thread.is_busy || (names ? !places.contains(part.name) : !part.name.empty() && busy.contains(part.name)))
      return false;
    const size_t place = part.name.empty() ? all.size() : places.emplace(part.name, all.size()).first->second;
    Episode& whole = place < all.size() ? all[place] : all.emplace_back();
    if (whole.trajectory.example.tokens.empty()) {
      whole = std::move(part);
      return true;
    }
    Trajectory& first = whole.trajectory;
    first.is_off_policy = first.is_off_policy || part.trajectory.is_off_policy || whole.version != part.version;
    part.trajectory.example.record = first.example.record;
    first.append(std::move(part.trajectory));
    return true;
  });
  for (const auto& [name, place] : places) turns_.erase(name);
  return all;
}

}  // namespace burnish
