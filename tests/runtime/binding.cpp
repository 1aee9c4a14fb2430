#include <tgraph/models/llama.hpp>
#include <tgraph/plan/program.hpp>

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "support/error_kinds.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

using phrases = std::initializer_list<const char*>;

template <architecture Architecture = models::llama>
void check_refused(const synthetic& made, phrases said, error_kind kind = error_kind::bad_file) {
  check_failure([&] { detail::bind<Architecture>(made.file, {}); }, kind, said);
}

synthetic with_setting(const std::string& key, double value) {
  synthetic made = synthetic_llama();
  made.set(key, value);
  return made;
}

synthetic with_tensor(const std::string& name, int columns, int rows) {
  synthetic made = synthetic_llama();
  made.add_random(name, columns, rows);
  return made;
}

std::vector<double> for_each_layer(const detail::bound_model& model, const std::string& name) {
  std::vector<double> numbers;
  for (const detail::bound_section& section : model.sections)
    for (const detail::bound_value& value : section.values)
      if (section.kind == detail::layer_section && value.name == name) numbers.push_back(value.number);
  return numbers;
}

struct head_is_a_view : models::decoder {
  static constexpr tensor layer(builder& /*g*/, tensor x) { return silu(x); }
  static constexpr tensor head(builder& /*g*/, tensor x) { return merge(x); }
};

struct layer_is_a_weight : models::decoder {
  static constexpr tensor layer(builder& g, tensor /*x*/) { return merge(g.vector("attn_norm")); }
};

struct attends_to_nothing : models::decoder {
  static constexpr tensor layer(builder& g, tensor x) { return attention(x, g.cache("keys"), g.cache("values")); }
};

struct attends_in_head : models::decoder {
  static constexpr tensor layer(builder& /*g*/, tensor x) { return x; }
  static constexpr tensor head(builder& g, tensor x) {
    store(g.cache("cells"), x);
    return attention(x, g.cache("cells"), g.cache("cells"));
  }
};

struct without_attention : models::decoder {
  static constexpr tensor layer(builder& g, tensor x) { return x + feed_forward(g, norm(g, x, "ffn_norm")); }
};

struct scales_by_itself : models::decoder {
  static constexpr tensor layer(builder& g, tensor x) { return (g.matrix("attn_q") * x) * g.vector("attn_q.scale"); }
};

struct whole_without_attention : without_attention {
  static constexpr bool uses_whole_file = true;
};

}  // namespace

TEST_CASE("a model of one's own may leave out whole weights, unless it says that it uses the whole file") {
  CHECK(detail::bind<without_attention>(synthetic_llama({.has_biases = true}).file, {}).matrices.size() == 2 + 2 * 3);
  check_refused<without_attention>(with_tensor("blk.1.ffn_norm.bias", 64, 1), {"blk.1.ffn_norm.bias"});
  check_refused<without_attention>(with_tensor("blk.1.ffn_up.scale", 96, 1), {"blk.1.ffn_up.scale"});

  synthetic made = synthetic_llama({.is_tied = true});
  check_refused<whole_without_attention>(made, {"blk.0.attn_k.weight", "no place"});
  for (auto& [name, tensor] : made.file.tensors) tensor.is_optional = name.find(".attn_") != std::string::npos;
  CHECK(detail::bind<whole_without_attention>(made.file, {}).matrices.size() == 1 + 2 * 3);
  made.set("attention.sliding_window", 8);
  check_refused<whole_without_attention>(made, {"llama.attention.sliding_window"});
}

TEST_CASE("a scale that the graph reads itself is not applied again") {
  synthetic made = synthetic_llama({.layers = 1});
  made.file.add_floats("blk.0.attn_q.scale", {2});
  const detail::bound_model bound = detail::bind<scales_by_itself>(made.file, {});
  for (const detail::bound_value& value : bound.sections.at(1).values) CHECK(value.scale == 1);
}

TEST_CASE("a missing tensor or setting is named") {
  synthetic made = synthetic_llama();
  made.file.tensors.erase("blk.1.ffn_up.weight");
  check_refused(made, {"synthetic", "\"blk.1.ffn_up.weight\" is missing"});
  check_refused(with_setting("block_count", 3), {"\"blk.2.", "is missing"});
  for (const char* key : {"general.architecture", "llama.block_count", "llama.attention.layer_norm_rms_epsilon"}) {
    made = synthetic_llama();
    made.file.metadata.erase(key);
    check_refused(made, {key, "is missing"});
  }
}

TEST_CASE("a tensor of the wrong shape is named") {
  check_refused(with_tensor("blk.1.attn_q.weight", 63, 64), {"layer 1", "blk.1.attn_q.weight", "63", "64"});
  check_refused(with_tensor("blk.0.ffn_norm.weight", 65, 1), {"blk.0.ffn_norm.weight", "65", "64"});
  check_refused(with_tensor("blk.0.attn_v.bias", 31, 1), {"blk.0.attn_v.bias", "31", "32"});
  check_refused(with_tensor("output.weight", 32, 101), {"head", "output.weight", "32"});
  check_refused(with_tensor("blk.0.attn_q.weight", 64, 48), {"layer 0", "3 query heads", "2 key heads"});
  check_refused(with_tensor("blk.0.attn_v.weight", 64, 16), {"layer 0", "2 key heads", "1 value heads"});
}

TEST_CASE("a matrix with the wrong number of rows is named, though the next op finds the fault") {
  check_refused(with_tensor("blk.1.attn_k.weight", 64, 33), {"layer 1", "blk.1.attn_k.weight", "33", "key_length"});
  check_refused(with_tensor("blk.1.ffn_down.weight", 96, 65), {"layer 1", "blk.1.ffn_down.weight", "65", "64"});
  check_refused(with_tensor("blk.1.ffn_up.weight", 64, 95), {"layer 1", "blk.1.ffn_up.weight", "95", "96"});
}

TEST_CASE("a tensor whose format or bytes cannot be used is named") {
  const auto check_with = [](format_id format, std::array<std::int64_t, 4> extents, std::size_t bytes, phrases said) {
    synthetic made = synthetic_llama();
    made.file.add_tensor("blk.0.attn_q.weight", format, extents, std::vector<std::uint8_t>(bytes));
    check_refused(made, {"blk.0.attn_q.weight"});
    check_refused(made, said);
  };
  check_with(format_id{15}, {256, 1, 1, 1}, 292, {"Q8_K", "not supported"});
  check_with(format_id{999}, {64, 64, 1, 1}, 64, {"not supported"});
  check_with(format_id::f16, {64, 64, 1, 1}, 8191, {"8191 bytes"});
  check_with(format_id::q4_k, {64, 64, 1, 1}, 0, {"Q4_K"});
  check_with(format_id::f32, {64, 0, 1, 1}, 0, {"rows and columns"});
  check_with(format_id::f32, {64, 1 << 24, 1 << 24, 1 << 24}, 0, {"rows and columns"});
}

TEST_CASE("a setting with a bad value is named") {
  for (const double layers : {0.0, -1.0, 1.5, 1e18})
    check_refused(with_setting("block_count", layers), {"block_count"});
  for (const double size : {0.0, 15.0, 16.5, 1e18})
    check_refused(with_setting("attention.key_length", size), {"llama.attention.key_length"});
  for (const double epsilon : {-1.0, double{NAN}, double{INFINITY}, 1e300})
    check_refused(with_setting("attention.layer_norm_rms_epsilon", epsilon),
                  {"llama.attention.layer_norm_rms_epsilon"});
  for (const double dimensions : {0, 7, 18}) check_refused(with_setting("rope.dimension_count", dimensions), {"rope"});
  check_refused(with_setting("rope.freq_base", 0), {"llama.rope"});
  check_refused(synthetic_llama({.head_size = 20}), {"heads of 20", "multiple of 8"});
  check_refused(synthetic_llama({.head_size = 264}), {"heads of 264", "256"});

  synthetic made = synthetic_llama();
  made.file.set("llama.rope.scaling.type", "cubic");
  check_refused(made, {"\"cubic\" is not supported"});
  made.file.set("llama.block_count", "two");
  check_refused(made, {"llama.block_count", "one number"});
}

TEST_CASE("a bad option is named") {
  const checkpoint file = synthetic_llama().file;
  const auto refuses = [&](phrases said, const options& wanted) {
    check_failure([&] { detail::bind<models::llama>(file, wanted); }, error_kind::bad_argument, said);
  };
  refuses({"\"context\" is -1"}, {.context = -1});
  refuses({"\"context\" is 2147483647"}, {.context = 2147483647});
  refuses({"\"batch\" is -1"}, {.batch = -1});
  refuses({"\"sequences\" is 0"}, {.sequences = 0});
  refuses({"\"threads\" is -2"}, {.threads = -2});
}

TEST_CASE("options left at zero are resolved from the file") {
  const auto resolved = [](const synthetic& made, const options& wanted) {
    return detail::bind<models::llama>(made.file, wanted).info;
  };
  CHECK(resolved(synthetic_llama(), {}).context == 2048);
  CHECK(resolved(with_setting("context_length", 131072), {}).context == 4096);
  CHECK(resolved(synthetic_llama(), {.context = 10, .sequences = 3}).batch == 30);
}

TEST_CASE("a setting may have a number for each layer") {
  const std::string key = "attention.layer_norm_rms_epsilon";
  synthetic made = synthetic_llama({.layers = 3});
  made.set_for_each_layer(key, {0.5, 0.25, 0.125});
  CHECK(for_each_layer(detail::bind<models::llama>(made.file, {}), "llama." + key) == std::vector{0.5, 0.25, 0.125});
  made.set_for_each_layer(key, {0.5, 0.25});
  check_refused(made, {key.c_str(), "2 numbers", "layer 2"});
}

TEST_CASE("tied embeddings are bound once") {
  CHECK(detail::bind<models::llama>(synthetic_llama({.is_tied = true}).file, {}).matrices.size() == 1 + 2 * 7);
  CHECK(detail::bind<models::llama>(synthetic_llama().file, {}).matrices.size() == 2 + 2 * 7);
}

TEST_CASE("graphs that no back end could run are refused") {
  const synthetic made = synthetic_llama();
  check_refused<head_is_a_view>(made, {"head must end in an op"}, error_kind::bad_argument);
  check_refused<layer_is_a_weight>(made, {"last layer", "blk.1.attn_norm.weight"}, error_kind::bad_argument);
  check_refused<attends_to_nothing>(made, {"store this token's keys"});
  check_refused<attends_in_head>(made, {"head", "cache", "cells"}, error_kind::bad_argument);
}
