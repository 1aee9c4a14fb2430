#include "support/cases/recurrent.hpp"

#include "back_end.hpp"
#include "support/cases/recurrent_conformance.hpp"

using namespace tgraph;
using namespace tgraph::testing;
using recurrent::in_floats;

namespace {

constexpr loader fused = load_fused<cpu_back_end, recurrent_layers>;

model unfused(const checkpoint& file, const options& wanted) {
  return cpu_back_end::load<recurrent_layers, rules::unfused>(file, wanted);
}

}  // namespace

TEST_CASE("convolutions pass the conformance cases") { recurrent_conformance::check_convolutions(fused); }
TEST_CASE("delta nets pass the conformance cases") { recurrent_conformance::check_delta_nets(fused); }
TEST_CASE("convolutions give rows of unit length") { recurrent::check_unit_convolutions(fused); }
TEST_CASE("delta nets match the reference in steps of every kind") { recurrent::check_delta_nets(fused, in_floats); }
TEST_CASE("a delta net's snapshots can be read") { recurrent::check_visible_snapshots(fused, in_floats); }
TEST_CASE("a delta net survives extreme decays and activations") { recurrent::check_extremes(fused, in_floats); }
TEST_CASE("mixers match the reference in steps of every kind") { recurrent::check_mixers(fused, in_floats); }
TEST_CASE("a reused slot starts from nothing") { recurrent::check_reused_slots(fused, in_floats); }
TEST_CASE("a mixer gives the same bits on the same calls") { recurrent::check_same_bits(fused); }

TEST_CASE("a mixer agrees fused and unfused, on any number of threads") {
  const reference::delta_shape shape{32, 2, 4};
  const checkpoint file = recurrent::mixer_weights(shape, recurrent::random_table(shape), 4, 1);
  const options wanted = recurrent::with_room(3, 4);
  const auto expect = [&](std::span<const token> ids) {
    sequence text = unfused(file, wanted).start();
    rows results;
    for (const auto& entry : feed_showing_all(text, ids)) results.push_back(entry.second);
    return results;
  };
  options threaded = wanted;
  threaded.threads = 3;
  for (const model& loaded : {unfused(file, wanted), fused(file, wanted), cpu::load<recurrent_layers>(file, threaded)})
    recurrent::check_steps({loaded, recurrent::vocabulary, expect}, 4, in_floats);
}
