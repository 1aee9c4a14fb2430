#pragma once

#include <tgraph/formats/settings.hpp>
#include <tgraph/plan/report.hpp>

#include <cstdint>
#include <utility>
#include <vector>

// What makes a model give embeddings in place of logits.
namespace tgraph::detail {

inline void read_pooling(const settings& known, model_info& info) {
  require(!known.has("pooling_obstacle"), error_kind::bad_file, known.source(), ": ",
          known.text("pooling_obstacle", ""));
  const bool is_stated = known.number("pooling_type", 0) != 0;
  info.pooling = is_stated ? pooling{known.count("pooling_type", static_cast<int>(pooling::rank))} : pooling::last;
  info.has_unit_embeddings = known.number("unit_embeddings", 0) != 0;
  require(info.is_encoder || info.pooling == pooling::last || info.pooling == pooling::mean, error_kind::bad_file,
          known.source(), ": a decoder's embeddings are those of its last token or their mean, but the file asks for ",
          info.pooling == pooling::rank ? "a reranker's score" : "the first token's");
}

/// A decoder's embeddings are the input of its output matrix. With the identity there, no other head need be compiled.
inline void make_output_the_identity(checkpoint& file) {
  const settings known(file);
  const int width = known.count("embedding_length", 1 << 14);
  constexpr std::uint8_t high_byte_of_one = 0x3c;
  std::vector<std::uint8_t> halves(std::size_t{2} * width * width);
  for (std::size_t row = 0; std::cmp_less(row, width); ++row) halves[2 * row * (width + 1) + 1] = high_byte_of_one;
  file.add_tensor("output.weight", format_id::f16, {width, width, 1, 1}, std::move(halves));
  for (const char* name : {"output.bias", "output.scale"}) file.tensors.erase(name);
  for (const char* key : {"final_logit_softcapping", "logit_scale"}) file.metadata.erase(known.full_key(key));
}

}  // namespace tgraph::detail
