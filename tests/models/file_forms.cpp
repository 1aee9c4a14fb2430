#include <tgraph/models/stock.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <limits>
#include <string>
#include <vector>

#include "cpu_options.hpp"
#include "support/error_kinds.hpp"
#include "support/reference.hpp"
#include "support/synthetic_hybrid.hpp"
#include "support/synthetic_llama.hpp"
#include "support/synthetic_nextn.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

const options whole_and_split[] = {
    on_cpu,
    {.device = device::cpu, .threads = 1, .split = {1, 1}},
    {.device = device::cpu, .threads = 1, .split = {1, 1}, .split_mode = split_mode::layer}};

rows logits_from(const checkpoint& file, const options& wanted = on_cpu) {
  sequence text = load(file, wanted).start();
  rows all;
  for (const auto& [position, logits] : feed_showing_all(text, random_tokens(20, 101))) all.push_back(logits);
  return all;
}

double distance(const checkpoint& file, const checkpoint& twin, const options& wanted = on_cpu) {
  return nmse(logits_from(file, wanted).back(), logits_from(twin).back());
}

void check_bad_file(const checkpoint& file, const std::string& name) {
  for (const options& wanted : whole_and_split)
    check_failure([&] { describe(file, wanted); }, error_kind::bad_file, {name.c_str()});
}

/// Puts the rows of some of a layer's tensors one below another.
void stack(checkpoint& file, const std::string& block, const std::string& ending, const std::string& whole,
           std::initializer_list<const char*> parts) {
  const int axis = ending == ".bias" ? 0 : 1;
  std::vector<std::uint8_t> bytes;
  std::array<std::int64_t, 4> extents = file.tensors.at(block + *parts.begin() + ending).extents;
  extents[axis] = 0;
  for (const char* part : parts) {
    const stored_tensor tensor = file.tensors.extract(block + part + ending).mapped();
    bytes.insert(bytes.end(), tensor.bytes.begin(), tensor.bytes.end());
    extents[axis] += tensor.extents[axis];
  }
  file.add_tensor(block + whole + ending, format_id::f32, extents, bytes);
}

void multiply_weights(checkpoint& file, const std::string& name, float factor) {
  const stored_tensor matrix = file.tensors.at(name);
  std::vector<float> weights;
  for (int index = 0; index < matrix.rows(); ++index)
    for (const float weight : decoded_row(matrix, index)) weights.push_back(factor * weight);
  file.add_floats(name, weights);
  file.tensors.at(name).extents = matrix.extents;
}

synthetic small_gemma() {
  synthetic made("gemma3");
  const checkpoint llama = synthetic_llama().file;
  made.file.tensors = llama.tensors;
  made.file.storage = llama.storage;
  for (const char* key : {"block_count", "embedding_length", "attention.head_count", "attention.head_count_kv"})
    made.set(key, llama.number(std::string("llama.") + key));
  made.set("attention.sliding_window", 8);
  made.set("attention.sliding_window_pattern", 2);
  for (const char* name : {"attn_q_norm.weight", "attn_k_norm.weight"}) made.add_gain(name, 16);
  for (const char* name : {"post_attention_norm.weight", "post_ffw_norm.weight"}) made.add_gain(name, 64);
  return made;
}

}  // namespace

TEST_CASE("a tensor that a stock model does not use is refused by name") {
  const std::string name =
      GENERATE("blk.1.attn_q_norm.weight", "blk.0.attn_norm.bias", "blk.2.attn_norm.weight", "blk.0.attn_sinks.weight",
               "blk.0.attn_q.weight.lora_a", "blk.0.attn_qkv.bias", "blk.0.ffn_up.scale", "token_embd.bias",
               "token_embd.scale", "cls.output.weight", "rope_factors_short.weight", "attn_norm.weight");
  synthetic made = synthetic_llama();
  made.add_gain(name, name == "token_embd.bias" ? 101 : name == "token_embd.scale" ? 1 : 64);
  check_bad_file(made.file, name);
}

TEST_CASE("parts that are known to be separate change nothing") {
  synthetic made = synthetic_llama();
  for (const char* name : {"v.blk.0.attn_q.weight", "a.conv1d.1.bias", "mm.0.weight", "mtp.fc.weight"})
    made.add_gain(name, 8);
  made.add_gain("blk.0.attn_q.input_scale", 1);
  CHECK(distance(made.file, synthetic_llama().file) == 0);
}

TEST_CASE("a prediction head is checked only when it is asked for") {
  synthetic made = synthetic_nextn();
  made.add_gain("blk.2.attn_sinks.weight", 2);
  CHECK(describe(made.file, on_cpu).model.layers == 2);
  check_failure([&] { describe(made.file, {.device = device::cpu, .draft = draft::mtp}); }, error_kind::bad_file,
                {"attn_sinks"});
}

TEST_CASE("a setting that changes the maths is refused by name, unless it is neutral") {
  const auto [key, other, neutral] = GENERATE(table<std::string, double, double>({
      {"attention.causal", 0, 1},
      {"attention.clamp_kqv", 8, 0},
      {"attention.max_alibi_bias", 8, 0},
      {"attention.rope_pattern", 0, 1},
      {"attention.something_new", 1, 0},
      {"embedding_scale", 12, 1},
      {"expert_gating_func", 2, 1},
      {"expert_group_count", 4, 1},
      {"expert_weights_norm", 0, 1},
      {"expert_weights_scale", 2.5, 0},
      {"final_logit_softcapping", 30, 0},
      {"logit_scale", 0.5, 1},
      {"residual_scale", 0.22, 0},
      {"rope.scaling.alpha", 1000, 0},
      {"rope.scaling.yarn_log_multiplier", 0.1, 0},
  }));
  synthetic made = synthetic_llama();
  made.set(key, other);
  check_bad_file(made.file, "llama." + key);
  made.set(key, neutral);
  CHECK(distance(made.file, synthetic_llama().file) == 0);
}

TEST_CASE("adapters, rotated weights and LongRoPE without its factors are refused") {
  const auto [key, value, said] = GENERATE(table<std::string, std::string, std::string>({
      {"general.type", "adapter", "LoRA adapter"},
      {"prism.hadamard.axis", "input-last-dimension", "prism.hadamard"},
      {"llama.rope.section_order", "txyz", "section_order"},
      {"llama.rope.scaling.type", "longrope", "rope_factors_short"},
  }));
  checkpoint file = synthetic_llama().file;
  file.set(key, value);
  check_bad_file(file, said);
}

TEST_CASE("attention's scale and the older key for linear rope are followed") {
  synthetic made = synthetic_llama({.layers = 1});
  synthetic twin = made;
  made.set("rope.scale_linear", 4);
  twin.set("rope.scaling.factor", 4);
  made.set("attention.scale", 0.5);  // Twice the usual.
  multiply_weights(twin.file, "blk.0.attn_q.weight", 2);
  CHECK(distance(made.file, twin.file) <= 1e-6);
}

TEST_CASE("a window hides all that lies before it") {
  synthetic made = synthetic_llama({.layers = 1});
  const std::vector<token> tokens = random_tokens(20, 101);
  const row of_last_eight = reference::llama(made.file, std::span(tokens).last(8)).back();
  made.set("attention.sliding_window", 8);
  CHECK(nmse(logits_from(made.file).back(), of_last_eight) <= 2e-5);
  made.set_for_each_layer("attention.sliding_window_pattern", {0});
  CHECK(distance(made.file, synthetic_llama({.layers = 1}).file) == 0);
}

TEST_CASE("queries, keys and values may be one matrix") {
  const checkpoint apart = synthetic_llama({.has_biases = true}).file;
  checkpoint file = apart;
  for (const char* block : {"blk.0.", "blk.1."})
    stack(file, block, ".weight", "attn_qkv", {"attn_q", "attn_k", "attn_v"});
  stack(file, "blk.0.", ".bias", "attn_qkv", {"attn_q", "attn_k", "attn_v"});
  for (const options& wanted : whole_and_split) CHECK(distance(file, apart, wanted) <= 1e-6);

  file.tensors["blk.1.attn_k.weight"] = apart.tensors.at("blk.1.attn_k.weight");
  check_bad_file(file, "blk.1.attn_k.weight");
}

TEST_CASE("a scale multiplies its matrix's product, before the bias") {
  checkpoint file = synthetic_llama({.has_biases = true}).file;
  stack(file, "blk.0.", ".weight", "attn_qkv", {"attn_q", "attn_k", "attn_v"});
  const checkpoint plain = file;
  float scale = 0.03F;
  for (const std::string name : {"blk.0.attn_qkv", "blk.0.attn_output", "blk.1.attn_k", "blk.1.ffn_gate",
                                 "blk.1.ffn_up", "blk.1.ffn_down", "output"}) {
    scale *= -2;
    file.add_floats(name + ".scale", {scale});
    multiply_weights(file, name + ".weight", 1 / scale);
  }
  for (const options& wanted : whole_and_split) CHECK(distance(file, plain, wanted) <= 1e-6);
  CHECK(distance(file, plain, {.device = device::cpu, .batch = 1, .threads = 1}) <= 1e-6);

  file.add_floats("output.scale", {std::numeric_limits<float>::infinity()});
  check_bad_file(file, "output.scale");
}

TEST_CASE("scales for experts are refused by name") {
  checkpoint file = synthetic_hybrid({.experts = 2}).file;
  file.add_floats("blk.1.ffn_up_exps.scale", {2, 3});
  check_bad_file(file, "blk.1.ffn_up_exps.scale");
}

TEST_CASE("a hybrid reads packed matrices and Ollama's names") {
  synthetic made = synthetic_hybrid();
  checkpoint& file = made.file;
  stack(file, "blk.0.", ".weight", "attn_qkv_gate", {"attn_qkv", "attn_gate"});
  stack(file, "blk.0.", ".weight", "ssm_beta_alpha", {"ssm_beta", "ssm_alpha"});
  stack(file, "blk.1.", ".weight", "attn_qkv", {"attn_q", "attn_k", "attn_v"});
  file.tensors["blk.2.ssm_dt"] = file.tensors.extract("blk.2.ssm_dt.bias").mapped();
  made.set_for_each_layer("attention.head_count_kv", {0, 1, 0});
  for (const char* key : {"rope.dimension_sections", "rope.mrope_section"}) made.set_for_each_layer(key, {3, 3, 2});
  for (const char* key : {"ssm.v_head_reordered", "rope.mrope_interleaved"}) made.set(key, 1);
  for (const options& wanted : whole_and_split) CHECK(distance(file, synthetic_hybrid().file, wanted) <= 1e-6);

  made.set("ssm.v_head_reordered", 0);
  synthetic grouped = synthetic_hybrid();
  grouped.set("ssm.is_grouped", 1);
  for (const options& wanted : whole_and_split) CHECK(distance(file, grouped.file, wanted) <= 1e-6);
}

TEST_CASE("gemma3 reads Ollama's keys, and supplies those that it leaves out") {
  synthetic made = small_gemma();
  synthetic twin = made;
  twin.set("attention.layer_norm_rms_epsilon", 1e-6);
  SECTION("for text alone") {
    made.set("rope.global.freq_base", 300);
    made.set("rope.local.freq_base", 20);
    twin.set("rope.freq_base", 300);
    twin.set("rope.freq_base_swa", 20);
  }
  SECTION("with a vision tower") {
    made.set("mm.tokens_per_image", 256);
    twin.set("rope.freq_base", 1e6);
    twin.set("rope.scaling.factor", 8);
  }
  CHECK(distance(made.file, twin.file) == 0);
  CHECK(distance(made.file, small_gemma().file) > 1e-4);
}
