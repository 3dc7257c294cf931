#include <deque>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands/commands.h"
#include "cli/commands/generator.h"
#include "core/strings.h"
#include "serve/server.h"

namespace burnish {
namespace {

/// Answers OpenAI's requests until a signal ends it.
class Serve final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  /// Those of the model and of each adapter.
  [[nodiscard]] std::vector<std::string> names() const;

  Generator generator_{{.max_new_tokens = ServedModel::unlimited, .temperature = 1}};
  ServerOptions server_;
  PromptForm form_;
  std::string name_;
  std::vector<std::string> adapters_;
};

void Serve::declare(OptionTable& table) {
  generator_.declare(table, [&] {
    table.option("chat_template_kwargs", form_.template_variables, "Variables for the chat template, as JSON.");
  });
  server_.declare(table);
  table.option("served_model_name", name_, "What requests call the model, in place of model_name_or_path.");
  table.option("lora_modules", adapters_, "Further adapters on the same base, each as NAME=PATH.").verbatim();
}

std::vector<std::string> Serve::names() const {
  const ModelOptions& model = generator_.model_options();
  std::vector<std::string> all = {!name_.empty() ? name_ : model.name.empty() ? model.adapter : model.name};
  for (const std::string& adapter : adapters_) {
    const std::string name = adapter.substr(0, adapter.find('='));
    if (name.empty() || name.size() + 1 >= adapter.size() || std::ranges::count(all, name) > 0) {
      throw InputError(fmt::format("lora_modules has {}.", in_quotes(adapter)),
                       "Write each as NAME=PATH, with a name of its own.");
    }
    all.push_back(name);
  }
  return all;
}

void Serve::run(const Invocation& call) {
  server_.check();
  form_.check();
  call.warn_without_effect({"use_chat_template"}, "the endpoint decides that");
  const std::vector<std::string> all_names = names();
  std::vector<PromptForm> forms(all_names.size(), form_);
  generator_.prepare(call, forms[0]);
  std::deque<Generator> others;
  std::vector<Generator*> generators = {&generator_};
  for (size_t i = 1; i < all_names.size(); ++i)
    generators.push_back(
        &others.emplace_back(generator_, adapters_[i - 1].substr(all_names[i].size() + 1), call, forms[i]));
  generator_.load(served_length(server_, generator_.config()), call, std::span(generators).subspan(1));

  std::vector<ServedModel> models;
  for (size_t i = 0; Generator* own : generators) {
    models.push_back({all_names[i], own->policy(), own->formatter(), own->sampling(), forms[i].template_variables});
    ++i;
  }
  Server server(server_, std::move(models), generator_.settings(), generator_.key(), /*records=*/false);
  server.commit_memory();
  call.console.note(fmt::format("Serving {} at {}. Ctrl-C ends it.", fmt::join(all_names, ", "), server.base_url()));
  if (call.json) call.console.result(to_line({{"base_url", server.base_url()}, {"models", all_names}}));
  while (true) server.work(0, 200);
}

}  // namespace

std::unique_ptr<Command> make_serve() { return std::make_unique<Serve>(); }

}  // namespace burnish
