#include "support/cases/splits.hpp"

#include <sys/mman.h>

#include "cpu_options.hpp"
#include "support/errors.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// Its tensors are all one stretch of zero pages, which planning never touches.
checkpoint llama_70b() {
  constexpr std::size_t reserved = std::size_t{1} << 30;
  void* zeros = mmap(nullptr, reserved, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(zeros != MAP_FAILED);
  synthetic made = synthetic_llama({.head_size = 128, .key_heads = 8, .group = 8, .layers = 0});
  made.file.storage.emplace_back(zeros, [](void* start) { munmap(start, reserved); });
  made.set("block_count", 80);

  const auto add = [&](const std::string& name, std::int64_t columns, std::int64_t rows, format_id format) {
    const format_info& info = *find_format(format);
    made.file.tensors[name + ".weight"] = {
        format,
        {columns, rows, 1, 1},
        {static_cast<const std::uint8_t*>(zeros) + made.file.tensors.size(),
         static_cast<std::size_t>(columns / info.block_values * info.block_bytes * rows)}};
  };
  add("token_embd", 8192, 128256, format_id::q4_k);
  add("output", 8192, 128256, format_id::q6_k);
  for (const char* name : {"output_norm", "attn_norm", "ffn_norm"}) add(name, 8192, 1, format_id::f32);
  for (int layer = 0; layer < 80; ++layer) {
    const std::string block = "blk." + std::to_string(layer) + ".";
    const format_id boosted = layer < 10 || layer >= 70 || layer % 3 == 0 ? format_id::q6_k : format_id::q4_k;
    for (const char* name : {"attn_q", "attn_output"}) add(block + name, 8192, 8192, format_id::q4_k);
    add(block + "attn_k", 8192, 1024, format_id::q4_k);
    add(block + "attn_v", 8192, 1024, boosted);
    for (const char* name : {"ffn_gate", "ffn_up"}) add(block + name, 8192, 28672, format_id::q4_k);
    add(block + "ffn_down", 28672, 8192, boosted);
  }
  return made.file;
}

}  // namespace

TEST_CASE("a split llama matches the reference") { splits_match_the_reference(on_cpu); }
TEST_CASE("an empty rank adds true zeros") { an_empty_rank_adds_true_zeros(on_cpu); }
TEST_CASE("split experts match the reference") { split_experts_match_the_reference(on_cpu); }
TEST_CASE("a split hybrid serves batches") { a_split_hybrid_serves_batches(on_cpu); }
TEST_CASE("a split model samples and drafts") { a_split_model_samples_and_drafts(on_cpu); }

TEST_CASE("equal ranks get the same share of a Llama-70B, within 2%") {
  const checkpoint file = llama_70b();
  const auto whole = static_cast<double>(describe(file, on_cpu).memory.weights);
  for (const int ranks : {3, 5, 8}) {
    const plan_report plan = describe(file, split_into(on_cpu, std::vector<double>(ranks, 1)));
    REQUIRE(std::ssize(plan.ranks) == ranks);
    const auto weights = [](const rank_report& rank) { return static_cast<double>(rank.memory.weights); };
    const auto [least, most] = std::ranges::minmax(plan.ranks, {}, weights);
    CAPTURE(ranks, weights(least), weights(most));
    CHECK(weights(most) < 1.02 * weights(least));
    CHECK(static_cast<double>(plan.memory.weights) < 1.001 * whole);
  }
}

TEST_CASE("describe gives the ranks that load runs") {
  const checkpoint file = synthetic_llama({.key_heads = 4, .layers = 4, .is_tied = true}).file;
  const options wanted = split_into(on_cpu, {3, 1}, GENERATE(split_mode::tensor, split_mode::layer));
  const plan_report described = describe(file, wanted);
  const plan_report loaded = load(file, wanted).plan();
  REQUIRE(described.ranks.size() == 2);
  for (const int rank : {0, 1}) CHECK(described.ranks[rank].memory.total() == loaded.ranks.at(rank).memory.total());
  CHECK(described.ranks[0].memory.cache == 3 * described.ranks[1].memory.cache);
  CHECK(described.memory.cache == describe(file, on_cpu).memory.cache);
  CHECK(described.stages.at(2).repeats == 4);
}

TEST_CASE("a split that cannot work is refused by name") {
  synthetic made = synthetic_llama();
  check_error([&] { load(made.file, split_into(on_cpu, {1, 0})); }, {"share is 0"});
  check_error([&] { load(made.file, split_into(on_cpu, {1, NAN})); }, {"share is"});
  check_error([&] { load(made.file, split_into(on_cpu, std::vector<double>(65, 1))); }, {"1 to 64", "65"});
  check_error([&] { load(made.file, {.device = device::cpu, .ranks = {nullptr}}); }, {"null communicator"});
  made.set("attention.head_count_kv", 5);
  check_error([&] { load(made.file, split_into(on_cpu, {1, 1})); }, {"blk.0.attn_", "attention.head_count_kv"});
}
