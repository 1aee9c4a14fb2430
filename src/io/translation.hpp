#pragma once

#include <tgraph/error.hpp>
#include <tgraph/formats/checkpoint.hpp>

#include <concepts>
#include <cstdint>
#include <span>
#include <string_view>

#include "architectures.hpp"
#include "config.hpp"
#include "convert.hpp"

namespace tgraph::detail {

/// A Hugging Face folder on its way to GGUF's conventions.
struct translation {
  config settings;  ///< Those of the text model.
  const folder_architecture* architecture;
  checkpoint model{};
  paired_heads reorder{};  ///< Left for `convert_matrices`.

  int blocks = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int context = 0;  ///< As trained, before any window lowers it.
  bool tied = false;
  float query_gain = 1;  ///< For the query norm: makes up for an attention scale that GGUF has no key for.

  template <class Value>
    requires std::convertible_to<Value, double> || std::convertible_to<Value, std::string_view>
  void set(std::string_view key, const Value& value) {
    model.set(concatenate(architecture->gguf_name, ".", key), value);
  }

  void add_vector(std::string_view name, std::span<const float> values) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
    model.add_tensor(name, format_id::f32, {std::ssize(values), 1, 1, 1}, {bytes, bytes + values.size_bytes()});
  }
};

/// Chooses the architecture, and turns a config.json into GGUF's keys.
translation translate_config(const config& file);

/// The part of `translate_config` that concerns rope.
void translate_rope(translation& result);

/// Gives the tensors of a folder their GGUF names and conventions. Every one must be accounted for.
void translate_tensors(translation& result, const checkpoint& stored);

}  // namespace tgraph::detail
