#include "export/gguf/tensor_types.h"

#include <algorithm>

namespace burnish::gguf {
namespace {

bool is_named(const MappedTensor& tensor, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return tensor.name.find(word) != std::string::npos; });
}

/// llama.cpp adds or multiplies these element by element, or picks experts by them.
bool stays_in_f32(const MappedTensor& tensor) {
  return tensor.shape.size() == 1 || !tensor.name.ends_with(".weight") ||
         is_named(tensor, {"ffn_gate_inp", "position_embd", "conv1d", "shortconv.conv"});
}

bool makes_values(const MappedTensor& tensor) { return is_named(tensor, {".attn_v.", ".attn_qkv."}); }

/// The first and the last eighth of the layers, and every third between them.
bool is_sensitive(int64_t place, int64_t count) {
  const int64_t middle = place - count / 8;
  return middle < 0 || place >= 7 * count / 8 || middle % 3 == 2;
}

/// For rows that are no multiple of a type's block: a smaller block with at least as many bits.
Type fitting(Type type, int64_t row) {
  if (row % block_size(type).values == 0) return type;
  return fitting(type == Type::q4_k ? Type::q5_0 : type == Type::q6_k ? Type::q8_0 : Type::f16, row);
}

}  // namespace

const std::vector<FileType>& file_types() {
  static const std::vector<FileType> known = {{"bf16", 32, Type::bf16},
                                              {"f16", 1, Type::f16},
                                              {"q8_0", 7, Type::q8_0},
                                              {"q4_0", 2, Type::q4_0},
                                              {"q4_k_m", 15, Type::q4_k}};
  return known;
}

std::vector<TensorEntry> choose_types(const std::vector<MappedTensor>& tensors, const DecoderConfig& config,
                                      const FileType& file_type) {
  const Type usual = file_type.usual;
  const bool has_four_bits = usual == Type::q4_0 || usual == Type::q4_k;
  const std::string head = tensors.back().name == "output.weight" ? "output.weight" : "token_embd.weight";
  // Attention is a small part of a model with eight large experts.
  const MixtureConfig* mixture = config.layers.back().mixture();
  const bool has_eight_experts = mixture != nullptr && mixture->experts == 8;
  const int64_t value_matrices = std::ranges::count_if(tensors, makes_values);
  int64_t values_seen = 0;

  const auto wanted = [&](const MappedTensor& tensor) {
    if (stays_in_f32(tensor)) return Type::f32;
    if (block_size(usual).values == 1) return usual;
    if (is_named(tensor, {"per_layer_model_proj"})) return Type::bf16;
    if (!has_four_bits) return usual;
    if (tensor.name == head) return Type::q6_k;
    if (has_eight_experts && (makes_values(tensor) || is_named(tensor, {".attn_k."}))) return Type::q8_0;
    if (usual == Type::q4_0) return usual;
    const bool needs_more = makes_values(tensor)             ? is_sensitive(values_seen++, value_matrices)
                            : is_named(tensor, {"ffn_down"}) ? is_sensitive(*tensor.layer, std::ssize(config.layers))
                                                             : has_eight_experts && is_named(tensor, {"attn_output"});
    return needs_more ? Type::q6_k : usual;
  };
  std::vector<TensorEntry> entries;
  entries.reserve(tensors.size());
  for (const MappedTensor& tensor : tensors)
    entries.push_back({tensor.name, tensor.shape, fitting(wanted(tensor), tensor.shape.back())});
  return entries;
}

}  // namespace burnish::gguf
