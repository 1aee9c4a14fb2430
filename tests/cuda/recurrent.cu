#include "support/cases/recurrent.hpp"

#include "back_ends.cuh"
#include "support/cases/recurrent_conformance.hpp"

using namespace tgraph::testing;

namespace {

/// The products of a chunk take halves, which makes some eight roundings with a deviation of 2^-12 each.
constexpr double chunked = 5e-6;

/// Only the mixer can be part of the persistent kernel.
constexpr loader alone = load_fused<in_kernels, recurrent_layers>;

}  // namespace

TEST_CASE("convolutions pass the conformance cases") { recurrent_conformance::check_convolutions(alone); }
TEST_CASE("delta nets pass the conformance cases") { recurrent_conformance::check_delta_nets(alone); }
TEST_CASE("convolutions give rows of unit length") { recurrent::check_unit_convolutions(alone); }
TEST_CASE("delta nets match the reference in steps of every kind") { recurrent::check_delta_nets(alone, chunked); }
TEST_CASE("a delta net's snapshots can be read") { recurrent::check_visible_snapshots(alone, chunked); }
TEST_CASE("a delta net survives extreme decays and activations") {
  skip_without_gpu();
  recurrent::check_extremes(alone, chunked);
}

GPU_TEST_CASE("mixers match the reference in steps of every kind") {
  recurrent::check_mixers(load_fused<TestType, recurrent_layers>, chunked);
}
GPU_TEST_CASE("a reused slot starts from nothing") {
  recurrent::check_reused_slots(load_fused<TestType, recurrent_layers>, chunked);
}
GPU_TEST_CASE("a mixer gives the same bits on the same calls") {
  recurrent::check_same_bits(load_fused<TestType, recurrent_layers>);
}
