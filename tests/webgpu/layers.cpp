#include "back_end.hpp"
#include "support/cases/expert_ops.hpp"
#include "support/cases/recurrent.hpp"
#include "support/cases/recurrent_conformance.hpp"

using namespace tgraph;
using namespace tgraph::testing;
using recurrent::in_floats;

namespace {

constexpr loader fused = load_fused<webgpu_back_end, recurrent_layers>;

model unfused(const checkpoint& file, const options& wanted) {
  return webgpu_back_end::load<recurrent_layers, rules::unfused>(file, wanted);
}

}  // namespace

TEST_CASE("expert products conform") {
  skip_without_real_gpu();
  expert_products_conform<webgpu_back_end>();
}
TEST_CASE("an expert may be chosen twice, or be out of range") { repeated_and_stray_choices_work<webgpu_back_end>(); }
TEST_CASE("many experts share a long step") { many_experts_share_a_long_step<webgpu_back_end>(); }
TEST_CASE("routing follows its definition") { routing_follows_its_definition<webgpu_back_end>(); }

TEST_CASE("convolutions pass the conformance cases") { recurrent_conformance::check_convolutions(fused); }
TEST_CASE("delta nets pass the conformance cases") {
  skip_without_real_gpu();
  recurrent_conformance::check_delta_nets(fused);
}
TEST_CASE("convolutions give rows of unit length") { recurrent::check_unit_convolutions(fused); }
TEST_CASE("delta nets match the reference in steps of every kind") { recurrent::check_delta_nets(fused, in_floats); }
TEST_CASE("a delta net's snapshots can be read") { recurrent::check_visible_snapshots(fused, in_floats); }
TEST_CASE("a delta net survives extreme decays and activations") { recurrent::check_extremes(fused, in_floats); }
TEST_CASE("a reused slot starts from nothing") { recurrent::check_reused_slots(fused, in_floats); }

TEST_CASE("a delta net that writes its own snapshots agrees with one whose snapshots are copied") {
  const reference::delta_shape shape{32, 2, 4};
  const checkpoint file = recurrent::mixer_weights(shape, recurrent::random_table(shape), 4, 1);
  const options wanted = recurrent::with_room(3, 4);
  model plain = unfused(file, wanted);
  const auto expect = [&](std::span<const token> ids) {
    sequence text = plain.start();
    rows results;
    for (const auto& entry : feed_showing_all(text, ids)) results.push_back(entry.second);
    return results;
  };
  const auto copies = [](const model& loaded) {
    return std::ranges::any_of(loaded.plan().stages, [](const stage_report& each) {
      return each.name == ops::store_state::name && each.repeats > 0;
    });
  };
  const model joined = fused(file, wanted);
  CHECK(copies(plain));
  CHECK(!copies(joined));
  for (const model& loaded : {unfused(file, wanted), joined})
    recurrent::check_steps({loaded, recurrent::vocabulary, expect}, 4, in_floats);
}
