#include "model/adapters/lora_tokens.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "io/formats/tensor_files.h"

namespace burnish {
namespace {

/// PEFT saves both tables once they are resized, each under the name that its wrapper gives it.
void find_resized_tables(const Path& adapter, DecoderConfig& config, Tuning& tuning) {
  const TensorFiles files(adapter, adapter_stem);
  for (const std::string& module : {config.names.embedding, config.names.head}) {
    for (const char* part : {".weight", ".base_layer.weight", ".token_adapter.base_layer.weight"}) {
      const StoredTensor* table = files.find(LoraConfig::tensor_prefix + module + part);
      if (table == nullptr || table->info.shape.size() != 2 || table->info.shape[0] == config.saved_vocabulary)
        continue;
      config.vocabulary = table->info.shape[0];
      if (!tuning.lora->trains_whole(module)) tuning.held_tables[module] = table->info.name;
    }
  }
}

}  // namespace

void settle_vocabulary(const ModelFiles& files, DecoderConfig& config, Tuning& tuning) {
  if (config.encoder) {
    if (!tuning.lora || !is_set(tuning.lora->json(), LoraConfig::tokens_key)) return;
    throw InputError("the adapter trains the rows of some tokens, which this family's embeddings cannot take.",
                     "Merge the adapter into its base model with PEFT, and use the result.");
  }
  if (files.adapter && TensorFiles::exist(*files.adapter, adapter_stem))
    find_resized_tables(*files.adapter, config, tuning);
  config.vocabulary = std::max(config.vocabulary, files.least_vocabulary);
  for (const std::string& module : {config.names.embedding, config.names.head}) {
    if (!tuning.lora) break;
    for (const int64_t token : tuning.lora->tokens_of(module, module == config.names.embedding))
      config.vocabulary = std::max(config.vocabulary, token + 1);
  }
  if (config.vocabulary != config.saved_vocabulary) config.json["vocab_size"] = config.vocabulary;
}

void train_tokens(const std::vector<int64_t>& tokens, const DecoderConfig& config, Tuning& tuning) {
  if (tokens.empty() || !tuning.lora) return;
  LoraConfig& lora = *tuning.lora;
  const ModuleNames& names = config.names;
  const bool has_new_rows = std::ranges::max(tokens) >= config.saved_vocabulary;
  if (is_set(lora.json(), LoraConfig::tokens_key)) {
    const std::vector<int64_t> in_embedding = lora.tokens_of(names.embedding, true);
    const std::vector<int64_t> known = in_embedding.empty() ? lora.tokens_of(names.head, false) : in_embedding;
    const auto is_known = [&](int64_t token) { return std::ranges::count(known, token) > 0; };
    if (std::ranges::all_of(tokens, is_known)) return;
    throw InputError("the rows need control tokens trained, but the adapter already trains a fixed set of others.",
                     "Fold it into its base with `burnish merge`, and train a new adapter on the result.");
  }
  for (const std::string& module : {names.embedding, names.head}) {
    const bool is_tied_to_them = module == names.head && config.tied && !lora.tokens_of(names.embedding, true).empty();
    if (lora.trains_whole(module) || is_tied_to_them || (module == names.head && tuning.head != Head::tokens)) continue;
    if (!lora.shape_for(module)) {
      lora.add_tokens(module, tokens);
      tuning.has_new_token_rows = true;
    } else if (has_new_rows) {
      throw InputError(fmt::format("the chat template adds tokens, whose rows an adapter on {} cannot hold.", module),
                       "Name that module in lora_modules_to_save, or take it out of lora_target_modules.");
    }
  }
}

}  // namespace burnish
