#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_vector.hpp>

#include "model_folder.hpp"

namespace tgraph::testing {
namespace {

using floats = std::vector<float>;

auto near(double value) { return Catch::Matchers::WithinRel(value, 1e-5); }

const floats in_order = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
const floats in_pairs = {0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15};

TEST_CASE("a llama folder gets GGUF's keys and names") {
  model_folder folder;
  folder.settings["rms_norm_eps"] = "1e-05";
  folder.settings["rope_scaling"] = "null";
  folder.settings["a_trainer_version"] = "\"1.0\"";
  folder.add("self_attn.rotary_emb.inv_freq", {4});
  const checkpoint model = folder.open();

  CHECK(model.source == folder.path());
  CHECK(model.text("general.architecture") == "llama");
  const std::map<std::string, double> numbers = {{"block_count", 2},
                                                 {"embedding_length", 32},
                                                 {"feed_forward_length", 40},
                                                 {"context_length", 8192},
                                                 {"vocab_size", 5},
                                                 {"attention.head_count", 2},
                                                 {"attention.head_count_kv", 1},
                                                 {"attention.key_length", 8},
                                                 {"attention.value_length", 8},
                                                 {"attention.layer_norm_rms_epsilon", 1e-5},
                                                 {"rope.dimension_count", 8},
                                                 {"rope.freq_base", 10000}};
  for (const auto& [key, value] : numbers) CHECK(model.number("llama." + key) == value);

  const std::map<std::string, float> first_values = {
      {"token_embd", 0},    {"output", 10},       {"output_norm", 0},     {"blk.1.attn_norm", 1}, {"blk.1.ffn_norm", 2},
      {"blk.1.attn_k", 20}, {"blk.1.attn_v", 30}, {"blk.1.ffn_gate", 40}, {"blk.1.ffn_up", 50}};
  for (const auto& [name, value] : first_values) CHECK(floats_of(model, name + ".weight").front() == value);
  CHECK(model.tensors.at("blk.0.ffn_down.weight").extents == std::array<std::int64_t, 4>{40, 32, 1, 1});
  CHECK(model.tensors.size() == 3 + 2 * 9);
}

TEST_CASE("llama's query and key rows, and their biases, are put in rope pairs") {
  model_folder folder(GENERATE("llama", "mistral"));
  folder.settings["attention_bias"] = "true";
  folder.add_qkv_biases();
  folder.add("self_attn.o_proj.bias", {32});
  const checkpoint model = folder.open();
  CHECK(row_labels(model, "blk.1.attn_q.weight") == in_pairs);
  CHECK(row_labels(model, "blk.1.attn_q.bias") == in_pairs);
  CHECK(row_labels(model, "blk.1.attn_k.weight") == floats{20, 24, 21, 25, 22, 26, 23, 27});
  CHECK(row_labels(model, "blk.1.attn_v.weight") == floats{30, 31, 32, 33, 34, 35, 36, 37});
  CHECK(row_labels(model, "blk.1.attn_output.bias").size() == 32);
}

TEST_CASE("qwen folders keep their row order, biases and head norms") {
  const checkpoint qwen2 = model_folder("qwen2").open();
  CHECK(row_labels(qwen2, "blk.0.attn_q.weight") == in_order);
  CHECK(row_labels(qwen2, "blk.0.attn_q.bias") == in_order);
  const checkpoint qwen3 = model_folder("qwen3").open();
  CHECK(qwen3.number("qwen3.attention.key_length") == 8);
  CHECK(floats_of(qwen3, "blk.0.attn_k_norm.weight").front() == 4);
}

TEST_CASE("tied embeddings leave one matrix, under whichever names it was saved") {
  model_folder folder;
  folder.settings["tie_word_embeddings"] = "true";
  folder.tensors["lm_head.weight"] = folder.tensors.at("model.embed_tokens.weight");
  folder.tensors.erase(GENERATE("lm_head.weight", "model.embed_tokens.weight", ""));
  const checkpoint model = folder.open();
  CHECK(row_labels(model, "token_embd.weight") == floats{0, 1, 2, 3, 4});
  CHECK(model.find_tensor("output.weight") == nullptr);
}

TEST_CASE("a window goes to the layers that have it, and leaves the context alone") {
  model_folder mistral("mistral");
  CHECK(mistral.open().number("llama.attention.sliding_window") == 4096);
  CHECK(mistral.open().number("llama.context_length") == 8192);
  mistral.settings["sliding_window"] = "null";
  CHECK(mistral.open().find_metadata("llama.attention.sliding_window") == nullptr);

  model_folder qwen("qwen2");
  qwen.settings["sliding_window"] = "100";
  qwen.settings["max_window_layers"] = "1";
  CHECK(qwen.open().find_metadata("qwen2.attention.sliding_window") == nullptr);
  qwen.settings["use_sliding_window"] = "true";
  const checkpoint model = qwen.open();
  CHECK(model.number("qwen2.attention.sliding_window") == 100);
  CHECK(model.metadata.at("qwen2.attention.sliding_window_pattern").numbers == std::vector{0.0, 1.0});
}

TEST_CASE("both spellings of rope scaling are translated") {
  const bool is_older = GENERATE(true, false);
  const auto open_with = [&](const std::string& type, const std::string& rest) {
    model_folder folder;
    if (is_older) {
      folder.settings["rope_theta"] = "100";
      folder.settings["rope_scaling"] = R"({"type": ")" + type + "\", " + rest + "}";
    } else {
      folder.settings["rope_parameters"] = R"({"rope_theta": 100, "rope_type": ")" + type + "\", " + rest + "}";
    }
    return folder.open();
  };

  const checkpoint linear = open_with("linear", R"("factor": 4.0)");
  CHECK(linear.number("llama.rope.freq_base") == 100);
  CHECK(linear.text("llama.rope.scaling.type") == "linear");
  CHECK(linear.number("llama.rope.scaling.factor") == 4);

  const checkpoint yarn = open_with("yarn", R"("factor": 16, "original_max_position_embeddings": 512)");
  CHECK(yarn.text("llama.rope.scaling.type") == "yarn");
  CHECK(yarn.number("llama.rope.scaling.original_context_length") == 512);
  CHECK(yarn.number("llama.rope.scaling.attn_factor") == 1);
  const checkpoint level = open_with("yarn", R"("factor": 16, "mscale": 1, "mscale_all_dim": 1)");
  CHECK_THAT(level.number("llama.rope.scaling.attn_factor"), near(1 / 1.277259));

  // Over 64 positions the four pairs turn 10.2, 3.22, 1.02 and 0.32 times.
  const checkpoint llama3 = open_with(
      "llama3", R"("factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64)");
  CHECK_THAT(floats_of(llama3, "rope_freqs.weight"),
             Catch::Matchers::Approx(floats{1, 1.2940, 7.6674, 8}).margin(1e-3));
  CHECK(llama3.find_metadata("llama.rope.scaling.factor") == nullptr);
}

TEST_CASE("phi3 keeps its fused matrices and gets its long rope factors") {
  model_folder folder("phi3");
  folder.settings["partial_rotary_factor"] = "0.5";
  folder.settings["original_max_position_embeddings"] = "256";
  folder.settings["rope_scaling"] = R"({"type": "su", "short_factor": [1, 1.5], "long_factor": [2, 30]})";
  const checkpoint model = folder.open();
  CHECK(model.tensors.at("blk.0.attn_qkv.weight").rows() == 32);
  CHECK(model.tensors.at("blk.0.ffn_up.weight").rows() == 80);
  CHECK(model.number("phi3.rope.dimension_count") == 4);
  CHECK(model.number("phi3.rope.scaling.original_context_length") == 256);
  CHECK_THAT(model.number("phi3.rope.scaling.attn_factor"), near(1.274755));  // sqrt(1 + 5/8)
  CHECK(floats_of(model, "rope_factors_short.weight") == floats{1, 1.5});
  CHECK(floats_of(model, "rope_factors_long.weight") == floats{2, 30});
}

TEST_CASE("gemma3 gets its windows, rope bases, norm offsets and attention scale") {
  model_folder folder("gemma3_text", 3);
  folder.settings["sliding_window"] = "16";
  folder.settings["query_pre_attn_scalar"] = "32";
  folder.settings["final_logit_softcapping"] = "30.0";
  if (GENERATE(true, false)) {
    folder.settings["sliding_window_pattern"] = "2";
    folder.settings["rope_local_base_freq"] = "500";
    folder.settings["rope_scaling"] = R"({"rope_type": "linear", "factor": 8})";
  } else {
    folder.settings["layer_types"] = R"(["sliding_attention", "full_attention", "sliding_attention"])";
    folder.settings["rope_parameters"] = R"({"full_attention": {"rope_type": "linear", "factor": 8},
                                             "sliding_attention": {"rope_type": "default", "rope_theta": 500}})";
  }
  if (GENERATE(true, false)) {
    folder.settings = {{"model_type", "\"gemma3\""}, {"text_config", folder.config_text()}};
    folder_tensors wrapped = {{"vision_tower.patch.weight", folder_tensor::numbered({2})}};
    for (const auto& [name, tensor] : folder.tensors) wrapped["language_model." + name] = tensor;
    folder.tensors = wrapped;
  }
  const checkpoint model = folder.open();

  const std::map<std::string, double> numbers = {
      {"attention.sliding_window", 16}, {"attention.sliding_window_pattern", 2},
      {"context_length", 8192},         {"rope.freq_base", 1e6},
      {"rope.freq_base_swa", 500},      {"rope.scaling.factor", 8},
      {"final_logit_softcapping", 30}};
  for (const auto& [key, value] : numbers) CHECK(model.number("gemma3." + key) == value);
  const std::map<std::string, float> first_values = {
      {"output_norm", 1},    {"blk.2.attn_norm", 2},     {"blk.2.post_attention_norm", 3}, {"blk.2.attn_k_norm", 5},
      {"blk.2.ffn_norm", 6}, {"blk.2.post_ffw_norm", 7}, {"blk.2.attn_q_norm", 2}};  // The last: 4 * sqrt(8 / 32).
  for (const auto& [name, value] : first_values) CHECK(floats_of(model, name + ".weight").front() == value);
}

TEST_CASE("a setting that cannot be translated is an error that names it") {
  const auto [type, key, value, words] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"llama", "model_type", R"("mamba")", "supported architectures are llama"},
      {"llama", "hidden_act", R"("relu")", "relu"},
      {"llama", "hidden_size", "null", "missing"},
      {"llama", "hidden_size", R"("32")", "whole number"},
      {"llama", "hidden_size", "1e10", "whole number"},
      {"llama", "num_hidden_layers", "2000000000", "limit"},
      {"llama", "num_attention_heads", "0", "whole number"},
      {"llama", "num_key_value_heads", "[1, 2]", "whole number"},
      {"llama", "num_key_value_heads", "3", "divide"},
      {"llama", "head_dim", "7", "even"},
      {"llama", "rms_norm_eps", "-1", "positive"},
      {"llama", "rope_interleaved", "true", "only false"},
      {"llama", "partial_rotary_factor", "0.5", "only 1"},
      {"llama", "quantization_config", R"({"quant_method": "bitsandbytes"})", "bitsandbytes"},
      {"llama", "quantization_config", R"({"quant_method": "gptq", "bits": 3})", "only 4 and 8"},
      {"llama", "quantization_config", R"({"quant_method": "awq", "version": "gemv"})", "only gemm"},
      {"llama", "quantization_config", R"({"quant_method": "compressed-tensors", "format": "pack-quantized"})", "FP8"},
      {"llama", "quantization", R"({"bits": 4})", "MLX"},
      {"llama", "auto_map", R"({"AutoModelForCausalLM": "custom.Model"})", "its own code"},
      {"llama", "rope_scaling", R"({"type": "dynamic", "factor": 2})", "dynamic"},
      {"llama", "rope_scaling", R"({"type": "linear"})", "factor\" is missing"},
      {"llama", "rope_scaling", R"({"type": "yarn", "factor": 2, "attn_factor": 0.9})", "attn_factor"},
      {"qwen2", "rope_parameters", R"({"rope_type": "default", "mrope_section": [2, 1, 1]})", "mrope_section"},
      {"phi3", "rope_scaling", R"({"type": "longrope", "short_factor": [1]})", "4 entries"},
      {"gemma3_text", "attn_logit_softcapping", "50", "only null"},
      {"gemma3_text", "layer_types", R"(["full_attention", "chunked_attention"])", "sliding_attention"},
  }));
  model_folder folder(type);
  folder.settings[key] = value;
  CHECK_THAT(folder.failure_after_save(), says("config.json") && says(key) && says(words));
}

TEST_CASE("tensors that do not match the config are named") {
  model_folder folder;
  SECTION("no output matrix, and not tied") {
    folder.tensors.erase("lm_head.weight");
    CHECK_THAT(folder.failure_after_save(), says("\"lm_head.weight\" is missing"));
  }
  SECTION("a bias that is called for") {
    folder.settings["mlp_bias"] = "true";
    CHECK_THAT(folder.failure_after_save(), says("gate_proj.bias\" is missing"));
  }
  SECTION("a tensor left over") {
    folder.add("self_attn.q_norm.weight", {8});
    CHECK_THAT(folder.failure_after_save(), says("q_norm.weight\" has no place"));
  }
  SECTION("another head size") {
    folder.settings.erase("head_dim");
    CHECK_THAT(folder.failure_after_save(), says("has 16 rows") && says("2 heads of 16"));
  }
}

TEST_CASE("the real SmolLM2 folder opens") {
  const checkpoint model = open_checkpoint(optional_data("TGRAPH_TEST_MODEL"));
  CHECK(model.number("llama.rope.freq_base") == 100000);
  CHECK(model.tensors.size() == 2 + 30 * 9);
  CHECK(model.tensors.at("token_embd.weight").extents == std::array<std::int64_t, 4>{576, 49152, 1, 1});
}

}  // namespace
}  // namespace tgraph::testing
