#include <tgraph/models/qwen3moe.hpp>

#include "back_end.hpp"
#include "support/cases/expert_ops.hpp"
#include "support/cases/mixture.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("expert products conform") { expert_products_conform<cpu_back_end>(); }
TEST_CASE("an expert may be chosen twice, or be out of range") { repeated_and_stray_choices_work<cpu_back_end>(); }
TEST_CASE("many experts share a long step") { many_experts_share_a_long_step<cpu_back_end>(); }
TEST_CASE("routing follows its definition") { routing_follows_its_definition<cpu_back_end>(); }

TEST_CASE("a mixture of experts matches the reference, fused and unfused") {
  mixture::check(load_fused<cpu_back_end, models::qwen3moe>, cpu_back_end::limits);
  mixture::check(cpu::load<models::qwen3moe, rules::unfused>, cpu_back_end::limits);
}

TEST_CASE("experts that do not fit together are refused by name") {
  const checkpoint whole = mixture::make_file({32, 32, 4, 2, format_id::f32, format_id::f32});
  const auto refuses = [&](auto change, std::initializer_list<const char*> phrases) {
    checkpoint file = whole;
    change(file);
    check_error([&] { cpu::describe<models::qwen3moe>(file); }, phrases);
  };
  const auto keep_half = [](const char* name, int axis) {
    return [=](checkpoint& file) {
      stored_tensor& tensor = file.tensors.at(name);
      tensor.extents[axis] /= 2;
      tensor.bytes = tensor.bytes.first(tensor.bytes.size() / 2);
    };
  };
  refuses([](checkpoint& file) { file.set("qwen3moe.expert_used_count", 5); }, {"expert_used_count", "1 to 4"});
  refuses([](checkpoint& file) { file.add_floats("blk.0.ffn_up_exps.bias", {1}); },
          {"ffn_up_exps.bias", "4 experts has 32 rows"});
  refuses(keep_half("blk.0.ffn_gate_inp.weight", 1), {"ffn_gate_exps", "4 experts", "among 2"});
  refuses(keep_half("blk.0.ffn_down_exps.weight", 2), {"ffn_down_exps", "2 experts", "among 4"});
  refuses(keep_half("blk.0.ffn_down_exps.weight", 0), {"ffn_down_exps", "rows of 16"});
}
