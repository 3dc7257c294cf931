#include "text/tokenizer/post_processor.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/tokenizer/spec.h"
#include "text/tokenizer/vocabulary.h"

namespace burnish::tokenizer {
namespace {

TokenId read_id(const Json& value) {
  if (value.is_number_integer() && Vocabulary::is_possible_id(value.get<int64_t>())) return value.get<TokenId>();
  throw InputError(fmt::format("the post-processor adds {}, which is not a token id.", describe(value)),
                   "Correct that id.");
}

/// The id of a pair such as ["</s>", 2].
TokenId id_of_pair(const Json& spec, std::string_view key) {
  const Json& pair = list_field(spec, key);
  return read_id(pair.size() == 2 ? pair[1] : pair);
}

Frame read_template(const Json& spec) {
  Frame frame;
  int texts = 0;
  for (const Json& item : list_field(spec, "single")) {
    if (has(item, "Sequence")) {
      ++texts;
      continue;
    }
    const auto name = field<std::string>(member(item, "SpecialToken"), "id");
    const Json& special = member(member(spec, "special_tokens"), name);
    if (special.is_null()) {
      throw InputError(fmt::format("the post-processor's template uses {}, but does not define it.", in_quotes(name)),
                       R"(Add it to "special_tokens".)");
    }
    for (const Json& id : list_field(special, "ids")) (texts == 0 ? frame.before : frame.after).push_back(read_id(id));
  }
  if (texts != 1) {
    throw InputError(
        fmt::format("the post-processor's template holds the text {} times, but must hold it once.", texts),
        R"(Correct "single".)");
  }
  return frame;
}

Frame read_step(const Json& spec) {
  const auto type = field<std::string>(spec, "type");
  if (type == "TemplateProcessing") return read_template(spec);
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    return {{id_of_pair(spec, "cls")}, {id_of_pair(spec, "sep")}};
  }
  if (type == "ByteLevel") return {};
  refuse("post-processor", type);
}

}  // namespace

Frame read_post_processor(const Json& spec) {
  Frame frame;
  for (const Json& step : steps_of(spec, "processors")) {
    const Frame outer = read_step(step);
    frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
    frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
  }
  return frame;
}

}  // namespace burnish::tokenizer
