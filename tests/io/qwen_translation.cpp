#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_vector.hpp>

#include <set>

#include "qwen_folder.hpp"

namespace tgraph::testing {
namespace {

using floats = std::vector<float>;
using numbers = std::vector<double>;
using extents = std::array<std::int64_t, 4>;

/// The indices within these heads of 16.
floats heads(const std::vector<int>& order) {
  floats indices;
  for (const int head : order)
    for (int index = 0; index < 16; ++index) indices.push_back(static_cast<float>(16 * head + index));
  return indices;
}

/// The bytes that opening the folder had to copy.
std::size_t copied_bytes(const model_folder& folder) {
  std::size_t copied = 0;
  folder.open({.progress = [&](std::size_t, std::size_t total) { copied = total; }});
  return copied;
}

TEST_CASE("experts in FP8 are stacked as they are unpacked") {
  qwen_folder folder("qwen3_moe");
  folder.settings["quantization_config"] = R"({"quant_method": "fp8"})";
  const std::string ones(4 * 32, '\x38');
  for (const int expert : {0, 1, 2}) {
    const std::string name = detail::concatenate("model.layers.1.mlp.experts.", expert, ".up_proj.weight");
    folder.tensors[name] = {{4, 32}, {}, "F8_E4M3", ones};
    folder.tensors[name + "_scale"] = {{}, {127.0F * static_cast<float>(expert + 1)}};
  }
  const checkpoint model = folder.open();
  const stored_tensor& stack = model.tensors.at("blk.1.ffn_up_exps.weight");
  REQUIRE((stack.format == format_id::q8_0 && stack.extents == extents{32, 4, 3, 1}));
  for (const int expert : {0, 1, 2})
    CHECK(detail::read_half(stack.row(4 * expert + 3)) == static_cast<float>(expert + 1));
}

TEST_CASE("experts saved one by one are stacked") {
  qwen_folder folder("qwen3_moe");
  folder.settings.erase("num_experts");
  folder.settings[GENERATE("num_experts", "num_local_experts")] = "3";
  for (auto& [name, tensor] : folder.tensors) tensor.dtype = "BF16";
  const checkpoint model = folder.open();

  CHECK(model.text("general.architecture") == "qwen3moe");
  CHECK(model.number("qwen3moe.expert_count") == 3);
  CHECK(model.number("qwen3moe.expert_used_count") == 2);
  CHECK(model.number("qwen3moe.expert_feed_forward_length") == 4);
  CHECK(row_labels(model, "blk.1.ffn_gate_exps.weight") == floats{0, 1, 2, 3, 10, 11, 12, 13, 20, 21, 22, 23});
  CHECK(row_labels(model, "blk.1.ffn_up_exps.weight").back() == 123);
  CHECK(row_labels(model, "blk.1.ffn_down_exps.weight").back() == 231);
  CHECK(model.tensors.at("blk.1.ffn_up_exps.weight").extents == extents{32, 4, 3, 1});
  CHECK(model.tensors.at("blk.1.ffn_down_exps.weight").extents == extents{4, 32, 3, 1});
  CHECK(model.tensors.at("blk.1.ffn_gate_inp.weight").extents == extents{32, 3, 1, 1});
  CHECK(model.tensors.at("blk.1.ffn_gate_inp.weight").format == format_id::f32);
  CHECK(floats_of(model, "blk.1.ffn_norm.weight").front() == 2);
}

TEST_CASE("packed experts are used where they lie") {
  qwen_folder folder("qwen3_moe");
  CHECK(copied_bytes(folder) == sizeof(float) * 2 * 3 * 3 * 4 * 32);
  folder.pack_experts();
  CHECK(copied_bytes(folder) == 0);
  const checkpoint model = folder.open();
  CHECK(model.tensors.at("blk.0.ffn_gate_up_exps.weight").extents == extents{32, 8, 3, 1});
  CHECK(model.tensors.at("blk.0.ffn_down_exps.weight").extents == extents{4, 32, 3, 1});
  CHECK(model.find_tensor("blk.0.ffn_gate_exps.weight") == nullptr);
}

TEST_CASE("qwen3_moe's window covers every block") {
  qwen_folder folder("qwen3_moe");
  folder.settings["sliding_window"] = "100";
  CHECK(folder.open().number("qwen3moe.context_length") == 8192);
  folder.settings["use_sliding_window"] = "true";
  CHECK(folder.open().number("qwen3moe.attention.sliding_window") == 100);
}

TEST_CASE("qwen3_5 gets its keys, and the 1 that its norms lack") {
  const checkpoint model = qwen_folder("qwen3_5_moe_text").open();
  const std::map<std::string, double> keys = {
      {"block_count", 2},     {"full_attention_interval", 2}, {"ssm.state_size", 16},
      {"ssm.group_count", 2}, {"ssm.time_step_rank", 6},      {"ssm.inner_size", 96},
      {"ssm.conv_kernel", 4}, {"rope.dimension_count", 2},    {"expert_shared_feed_forward_length", 6}};
  for (const auto& [key, value] : keys) CHECK(model.number("qwen35moe." + key) == value);
  const std::map<std::string, float> first_values = {
      {"output_norm", 1},           {"blk.0.attn_norm", 2},     {"blk.0.post_attention_norm", 3},
      {"blk.1.attn_q_norm", 4},     {"blk.1.attn_k_norm", 5},   {"blk.0.ssm_norm", 7},
      {"blk.0.ffn_gate_shexp", 40}, {"blk.0.ffn_up_shexp", 50}, {"blk.0.ffn_down_shexp", 60}};
  for (const auto& [name, value] : first_values) CHECK(floats_of(model, name + ".weight").front() == value);
  CHECK(floats_of(model, "blk.0.ffn_gate_inp_shexp.weight") == floats(32, 9));
}

TEST_CASE("qwen3_5's value heads are dealt to the key heads in turn") {
  const checkpoint model = qwen_folder(GENERATE("qwen3_5_text", "qwen3_5_moe_text")).open();
  const floats convolved = heads({0, 1, 2, 3, 4, 7, 5, 8, 6, 9});
  CHECK(row_labels(model, "blk.0.attn_qkv.weight") == convolved);
  CHECK(row_labels(model, "blk.0.ssm_conv1d.weight") == convolved);
  CHECK(model.tensors.at("blk.0.ssm_conv1d.weight").extents == extents{4, 160, 1, 1});
  CHECK(row_labels(model, "blk.0.attn_gate.weight") == heads({0, 3, 1, 4, 2, 5}));
  CHECK(row_labels(model, "blk.0.ssm_beta.weight") == floats{0, 3, 1, 4, 2, 5});
  CHECK(row_labels(model, "blk.0.ssm_alpha.weight") == floats{10, 13, 11, 14, 12, 15});
  CHECK(floats_of(model, "blk.0.ssm_dt.bias") == floats{0, 3, 1, 4, 2, 5});
  CHECK_THAT(floats_of(model, "blk.0.ssm_a"),
             Catch::Matchers::Approx(floats{-1, -20.086, -2.718, -54.598, -7.389, -148.413}).margin(1e-3));

  const floats output = floats_of(model, "blk.0.ssm_out.weight");
  CHECK(floats(output.begin(), output.begin() + 192) == heads({0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11}));
}

TEST_CASE("a delta net with one value head for each key head is not copied") {
  qwen_folder folder("qwen3_5_text");
  folder.settings["linear_num_key_heads"] = "6";
  folder.tensors["model.layers.0.linear_attn.in_proj_qkv.weight"] = folder_tensor::numbered({288, 32});
  folder.tensors["model.layers.0.linear_attn.conv1d.weight"] = folder_tensor::numbered({288, 1, 4});
  CHECK(copied_bytes(folder) == 0);
  CHECK(row_labels(folder.open(), "blk.0.attn_gate.weight") == heads({0, 1, 2, 3, 4, 5}));
}

TEST_CASE("qwen3_next's fused projection is cut in two, and its value heads keep their order") {
  const checkpoint model = qwen_folder("qwen3_next").open();
  CHECK(row_labels(model, "blk.0.attn_qkv.weight") == heads({0, 8, 1, 9, 2, 3, 4, 10, 11, 12}));
  CHECK(row_labels(model, "blk.0.attn_gate.weight") == heads({5, 6, 7, 13, 14, 15}));
  CHECK(row_labels(model, "blk.0.ssm_conv1d.weight") == heads({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  CHECK(row_labels(model, "blk.0.ssm_ba.weight") == floats{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  CHECK(floats_of(model, "blk.0.ssm_dt.bias") == floats{0, 1, 2, 3, 4, 5});
  CHECK(std::ranges::is_sorted(floats_of(model, "blk.0.ssm_out.weight")));
  CHECK(model.find_metadata("qwen3next.rope.dimension_sections") == nullptr);
}

TEST_CASE("qwen3_5's rope sections turn every pair, whatever the config's are") {
  qwen_folder folder("qwen3_5_text");
  folder.settings["rope_parameters"] =
      detail::concatenate(R"({"partial_rotary_factor": 1, "mrope_interleaved": true, "mrope_section": )",
                          GENERATE("[2, 1, 1]", "[0, 2, 2]", "null"), "}");
  CHECK(folder.open().metadata.at("qwen35.rope.dimension_sections").numbers == numbers{2, 1, 1, 0});
}

TEST_CASE("a multimodal qwen3_5 loses its vision tower, whose patches have five dimensions") {
  const auto [type, gguf_name] =
      GENERATE(table<std::string, std::string>({{"qwen3_5", "qwen35"}, {"qwen3_5_moe", "qwen35moe"}}));
  qwen_folder folder(type + "_text");
  const std::size_t count = folder.open().tensors.size();
  folder.settings = {{"model_type", "\"" + type + "\""}, {"text_config", folder.config_text()}};
  folder_tensors wrapped = {{"model.visual.patch_embed.proj.weight", folder_tensor::numbered({2, 3, 2, 2, 2})}};
  for (const auto& [name, tensor] : folder.tensors)
    wrapped[name.starts_with("model.") ? "model.language_model." + name.substr(6) : name] = tensor;
  folder.tensors = wrapped;
  const checkpoint model = folder.open();
  CHECK(model.text("general.architecture") == gguf_name);
  CHECK(model.tensors.size() == count);
}

TEST_CASE("the mtp tensors become a last block") {
  const auto [type, prefix] = GENERATE(table<std::string, std::string>(
      {{"qwen3_next", "qwen3next."}, {"qwen3_5_text", "qwen35."}, {"qwen3_5_moe_text", "qwen35moe."}}));
  qwen_folder folder(type);
  folder.settings["mtp_num_hidden_layers"] = GENERATE("1", "null");
  CHECK(folder.open().find_metadata(prefix + "nextn_predict_layers") == nullptr);

  folder.add_prediction_head();
  const checkpoint model = folder.open();
  CHECK(model.number(prefix + "block_count") == 3);
  CHECK(model.number(prefix + "nextn_predict_layers") == 1);
  CHECK(model.number(prefix + "full_attention_interval") == 2);
  CHECK(model.tensors.at("blk.2.nextn.eh_proj.weight").extents == extents{64, 32, 1, 1});
  CHECK(floats_of(model, "blk.2.nextn.enorm.weight").front() == 11);
  CHECK(floats_of(model, "blk.2.nextn.hnorm.weight").front() == 21);
  CHECK(floats_of(model, "blk.2.nextn.shared_head_norm.weight").front() == 31);
  for (const auto& [name, tensor] : model.tensors)
    if (name.starts_with("blk.1.")) CHECK(bytes_of(model, "blk.2." + name.substr(6)) == bytes_of(model, name));
}

TEST_CASE("delta nets at no fixed interval are listed") {
  qwen_folder folder("qwen3_5_text", 4);
  folder.use_delta_net(3, false);
  folder.add_prediction_head();
  folder.settings["layer_types"] = R"(["linear_attention", "full_attention", "linear_attention", "linear_attention"])";
  CHECK(folder.open().metadata.at("qwen35.attention.recurrent_layers").numbers == numbers{1, 0, 1, 1, 0});
}

TEST_CASE("quantising takes in experts and reordered heads, but not routers, kernels or vectors") {
  qwen_folder folder("qwen3_5_moe_text");
  if (GENERATE(true, false)) folder.pack_experts();
  folder.settings["linear_conv_kernel_dim"] = "32";
  folder.tensors["model.layers.0.linear_attn.conv1d.weight"] = folder_tensor::numbered({160, 1, 32});
  const checkpoint plain = folder.open();
  const checkpoint model = folder.open({format_id::q8_0});

  const std::set<std::string> kept = {"blk.0.ffn_gate_inp.weight", "blk.1.ffn_gate_inp.weight",
                                      "blk.0.ssm_conv1d.weight"};
  for (const auto& [name, tensor] : plain.tensors) {
    CAPTURE(name);
    std::string wanted = bytes_of(plain, name);
    if (tensor.rows() > 1 && tensor.columns() % 32 == 0 && !kept.contains(name)) {
      const floats values = floats_of(plain, name);
      wanted.resize(values.size() / 32 * 34);
      for (std::size_t block = 0; block < values.size() / 32; ++block)
        detail::find_encoder(format_id::q8_0)(detail::float_block(&values[32 * block], 32),
                                              reinterpret_cast<std::uint8_t*>(&wanted[34 * block]));
    }
    CHECK(model.tensors.at(name).extents == tensor.extents);
    CHECK(bytes_of(model, name) == wanted);
  }
}

TEST_CASE("a setting of experts or delta nets that cannot be run is an error that names it") {
  const auto [type, key, value, words] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"qwen3_moe", "norm_topk_prob", "false", "must be true"},
      {"qwen3_moe", "norm_topk_prob", "null", "must be true"},
      {"qwen3_moe", "mlp_only_layers", "[0]", "only []"},
      {"qwen3_moe", "num_experts", "0", "whole number"},
      {"qwen3_moe", "num_experts_per_tok", "4", "only 3 experts"},
      {"qwen3_next", "decoder_sparse_step", "2", "only 1"},
      {"qwen3_next", "shared_expert_intermediate_size", "0", "whole number"},
      {"qwen3_next", "rope_scaling", R"({"mrope_section": [1, 0, 0]})", "mrope_section"},
      {"qwen3_5_text", "linear_value_head_dim", "32", "should equal linear_key_head_dim"},
      {"qwen3_5_text", "linear_key_head_dim", "2000000000", "limit"},
      {"qwen3_5_text", "linear_num_key_heads", "4", "divide the 6 value heads"},
      {"qwen3_5_text", "full_attention_interval", "0", "whole number"},
      {"qwen3_5_text", "layer_types", R"(["linear_attention"])", "one entry for each layer"},
      {"qwen3_5_text", "layer_types", R"(["linear_attention", "sliding_attention"])", "and linear_attention are"},
      {"qwen3_5_text", "attn_output_gate", "false", "only true"},
      {"qwen3_5_text", "output_gate_type", R"("sigmoid")", "only silu"},
      {"qwen3_5_text", "mtp_num_hidden_layers", "2", "limit"},
      {"qwen3_5_text", "mtp_use_dedicated_embeddings", "true", "only false"},
  }));
  qwen_folder folder(type);
  if (key.starts_with("mtp")) folder.add_prediction_head();
  folder.settings[key] = value;
  CHECK_THAT(folder.failure_after_save(), says("config.json") && says(key) && says(words));
}

TEST_CASE("tensors of experts or delta nets that do not match the config are named") {
  qwen_folder folder("qwen3_5_moe_text");
  SECTION("a missing expert") {
    folder.erase("layers.1.mlp.experts.2.up_proj");
    CHECK_THAT(folder.failure_after_save(), says("\"layers.1.mlp.experts.2.up_proj.weight\" is missing"));
  }
  SECTION("an expert of another size") {
    folder.add("mlp.experts.1.gate_proj.weight", {2, 32});
    CHECK_THAT(folder.failure_after_save(), says("experts.1.gate_proj") && says("[2, 32], but") && says("for [4, 32]"));
  }
  SECTION("an expert of another type") {
    folder.tensors.at("model.layers.0.mlp.experts.1.down_proj.weight").dtype = "F16";
    CHECK_THAT(folder.failure_after_save(), says("experts.1.down_proj.weight\" is F16, but the first expert's is F32"));
  }
  SECTION("packed experts that are transposed") {
    folder.pack_experts();
    folder.add("mlp.experts.gate_up_proj", {3, 32, 8});
    CHECK_THAT(folder.failure_after_save(), says("gate_up_proj\" has the shape [3, 32, 8]") && says("[3, 8, 32]"));
  }
  SECTION("far more value heads than there are") {
    folder.settings["linear_num_value_heads"] = "2000000000";
    CHECK_THAT(folder.failure_after_save(), says("conv1d.weight\" has the shape [160, 1, 4]"));
  }
  SECTION("queries without gates") {
    folder.tensors["model.layers.1.self_attn.q_proj.weight"] = folder_tensor::numbered({16, 32});
    CHECK_THAT(folder.failure_after_save(), says("has 16 rows") && says("each with a gate"));
  }
  SECTION("part of a prediction head") {
    folder.add_prediction_head();
    folder.erase("mtp.norm");
    CHECK_THAT(folder.failure_after_save(), says("\"mtp.norm.weight\" is missing"));
  }
}

}  // namespace
}  // namespace tgraph::testing
