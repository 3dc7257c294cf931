#include "cli/completion.h"

#include <algorithm>
#include <map>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/help.h"
#include "core/error.h"

namespace burnish {
namespace {

using Words = std::span<const std::string>;

// No script evaluates what was typed or what is offered.
constexpr std::string_view bash_script = R"sh(_burnish() {
  local program=${COMP_WORDS[0]/#\~\//$HOME/} words=() word line
  # Bash cuts --option=value into three words.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $word != = ]]; then words+=("$word"); fi
  done
  if [[ ${COMP_WORDS[COMP_CWORD]} == = || ${COMP_WORDS[COMP_CWORD - 1]} == = ]] && ((${#words[@]})); then
    words[-1]+="=$2"
  else
    words+=("$2")
  fi
  COMPREPLY=()
  while IFS=$'\t' read -r word line; do
    case $word in
      :files) compopt -o default ;;
      ?*) COMPREPLY+=("${word#*=}") ;;
    esac
  done < <("$program" --complete "${words[@]}" 2>/dev/null)
}
complete -F _burnish burnish)sh";

constexpr std::string_view zsh_script = R"sh(#compdef burnish
_burnish() {
  local program=${${(Q)words[1]}/#\~\//$HOME/}
  local -a offers
  offers=(${(f)"$("$program" --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  if [[ $offers[1] == :files ]]; then
    compset -P '[^=/]*='
    _files
  else
    offers=("${(@)${(@)offers%$'\t'}/$'\t'/:}")
    _describe burnish offers
  fi
}
# The file is either loaded from $fpath, on the first Tab, or sourced.
if [[ $funcstack[1] == _burnish && -n $CURRENT ]]; then _burnish "$@"; else compdef _burnish burnish; fi)sh";

constexpr std::string_view fish_script = R"sh(function __burnish_has_offers
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex '^~/' $HOME/ -- $words[1])
    command --query $program; or return
    set -g __burnish_offers (command $program --complete $words[2..] "$typed" 2>/dev/null)
    test "$__burnish_offers[1]" != :files
end
complete --command burnish --erase
complete --command burnish --condition __burnish_has_offers --no-files --arguments '$__burnish_offers')sh";

const std::map<std::string, std::string_view> scripts = {
    {"bash", bash_script}, {"fish", fish_script}, {"zsh", zsh_script}};

/// The words that begin with what has been typed.
class Offers {
 public:
  explicit Offers(std::string typed) : typed_(std::move(typed)) {}

  [[nodiscard]] const std::string& typed() const { return typed_; }

  void add(const std::string& word, std::string_view meaning = "") {
    if (word.starts_with(typed_)) meanings_.emplace(word, meaning);
  }
  void leave_to_files() { wants_files_ = true; }

  [[nodiscard]] std::string lines() const {
    std::vector<std::string> all;
    all.reserve(meanings_.size());
    for (const auto& [word, meaning] : meanings_) all.push_back(fmt::format("{}\t{}", word, meaning));
    return wants_files_ ? ":files" : fmt::to_string(fmt::join(all, "\n"));
  }

 private:
  std::string typed_;
  std::map<std::string, std::string> meanings_;
  bool wants_files_ = false;
};

bool is_flag(const std::string& word) { return word.starts_with("--"); }

bool takes_text(const Option& option) { return option.kind == Option::Kind::text || option.kind == Option::Kind::list; }

/// `lead` is "--option=" where the value is written in the same word.
void offer_values(const Option& option, const std::string& lead, Offers& offers) {
  if (option.effect != Option::Effect::honoured) return;
  for (const std::string& choice : option.choices) offers.add(lead + choice);
  if (option.auto_means_none) offers.add(lead + "auto");
  if (option.kind == Option::Kind::boolean) {
    for (const char* truth : {"true", "false"}) offers.add(lead + truth);
  }
  if (option.choices.empty() && takes_text(option)) offers.leave_to_files();
}

void offer_options(const OptionTable& table, Offers& offers) {
  offers.add("--help", "Explain the command, a group of options, or one.");
  for (const Option& option : table.options()) {
    if (option.effect == Option::Effect::honoured) offers.add("--" + option.name, gist_of(option));
  }
}

void offer_topics(const OptionTable& table, Offers& offers) {
  for (const std::string& topic : help_topics(table)) offers.add(topic);
}

/// `before` are the words between the command and the one being typed.
void offer_arguments(const OptionTable& table, Words before, Offers& offers) {
  const std::string& typed = offers.typed();
  if (const size_t equals = typed.find('='); equals != std::string::npos) {
    const Option* option = table.find(typed.substr(0, equals).substr(is_flag(typed) ? 2 : 0));
    return option != nullptr ? offer_values(*option, typed.substr(0, equals + 1), offers) : offers.leave_to_files();
  }
  if (typed.starts_with('-')) return offer_options(table, offers);

  const auto flag = std::find_if(before.rbegin(), before.rend(), is_flag);
  if (flag == before.rend()) return offers.leave_to_files();
  const bool has_value = flag != before.rbegin() || flag->find('=') != std::string::npos;
  if (*flag == "--help" && !has_value) return offer_topics(table, offers);
  if (*flag == "--config" && !has_value) return offers.leave_to_files();
  const Option* option = table.find(flag->substr(0, flag->find('=')).substr(2));
  // A boolean is whole without a value, and a list with one, unless more is being typed.
  const bool is_whole = option == nullptr || has_value || option->kind == Option::Kind::boolean;
  if (is_whole && typed.empty()) return offer_options(table, offers);
  if (option != nullptr && (!has_value || option->kind == Option::Kind::list)) offer_values(*option, "", offers);
}

void offer_commands(const std::string& written, Offers& offers) {
  for (const CommandEntry& entry : commands()) {
    if (!entry.name.starts_with(written)) continue;
    const std::string rest = entry.name.substr(written.size());
    const auto method = std::ranges::find(commands(), rest, &CommandEntry::name);
    offers.add(rest.substr(0, rest.find(' ')), method != commands().end() ? method->summary : entry.summary);
  }
  if (!written.empty()) return;
  offers.add("completion", completion_summary);
  offers.add("help", "Explain the commands, or one.");
  if (!offers.typed().starts_with('-')) return;
  offers.add("--help", "Explain the commands.");
  offers.add("--version", "Name the release.");
}

void offer(Words before, Offers& offers) {
  const bool is_help = !before.empty() && (before[0] == "help" || before[0] == "--help");
  if (is_help) before = before.subspan(1);
  if (!is_help && before.size() == 1 && before[0] == "completion") {
    for (const auto& [shell, script] : scripts) offers.add(shell);
    return;
  }
  std::string written;
  for (size_t count = 1; count <= before.size(); ++count) {
    written += before[count - 1];
    if (const auto entry = std::ranges::find(commands(), written, &CommandEntry::name); entry != commands().end()) {
      const PreparedCommand prepared(*entry);
      return is_help ? offer_topics(prepared.table, offers)
                     : offer_arguments(prepared.table, before.subspan(count), offers);
    }
    written += ' ';
  }
  offer_commands(written, offers);
}

}  // namespace

std::string completion_help() {
  return std::string(completion_summary) + R"(

usage:   burnish completion bash|zsh|fish
example: source <(burnish completion bash)

To have it in every shell, add its line:

  ~/.bashrc                   source <(burnish completion bash)
  ~/.zshrc, after compinit    source <(burnish completion zsh)
  ~/.config/fish/config.fish  burnish completion fish | source)";
}

std::string completion_script(Words arguments) {
  const auto script = arguments.size() == 1 ? scripts.find(arguments[0]) : scripts.end();
  if (script == scripts.end())
    throw InputError("completion needs the name of one shell after it.", "Choose from: bash, zsh, fish.");
  return std::string(script->second);
}

std::string completions(Words words) {
  Offers offers(words.empty() ? "" : words.back());
  offer(words.empty() ? words : words.first(words.size() - 1), offers);
  return offers.lines();
}

}  // namespace burnish
