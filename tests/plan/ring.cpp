// The ring's protocol, with the kernel's own decisions, under schedules that no GPU would show on demand.
#include <tgraph/cuda/executor/step_kernel/ring.hpp>
#include <tgraph/cuda/executor/step_kernel/tags.hpp>

#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <span>
#include <utility>
#include <vector>

#include "support/random.hpp"

using namespace tgraph::gpu::detail;
using tgraph::testing::random_numbers;

namespace {

/// A wait sees only the parity of the phases that have ended.
struct model_mbarrier {
  word phases = 0;

  bool has_passed(word chunk) const { return phases % 2 != chunk / ring_slots % 2; }
};

struct model_chunk {
  word bytes;
  int first_reader;  ///< Warps take tiles in turn.
  int readers;
  word offset = 0;
  int readers_left = readers;
  bool has_landed = false;

  bool is_read_by(int warp) const { return (warp - first_reader + block_warps) % block_warps < readers; }
};

class model_ring {
 public:
  model_ring(const ring_settings& ring, int count, random_numbers& random) : ring_(ring), cursor_{ring.begin} {
    const int tile_bytes = 16 * (1 + random.below(chunk_bytes / 16 / (1 + random.below(40))));
    const int most_tiles = 1 << chunk_shift_for(tile_bytes);
    for (int i = 0, next_warp = 0; i < count; ++i) {
      const int tiles = 1 + random.below(most_tiles);
      chunks_.push_back({static_cast<word>(tiles * tile_bytes), next_warp, tiles});
      next_warp = (next_warp + tiles) % block_warps;
    }
  }

  bool is_done() const {
    return std::ranges::all_of(chunks_, [](const model_chunk& each) { return each.readers_left == 0; });
  }

  /// Each of these makes one move, and returns false if it has to wait.
  bool produce() {
    if (cursor_.chunk == chunks_.size()) return false;
    model_chunk& own = chunks_[cursor_.chunk];
    if (!std::exchange(has_reserved_, true)) cursor_.reserve(ring_, own.bytes);
    for (word lane = 0; lane < ring_slots; ++lane) {
      ring_slot& slot = slots_[lane];
      if (cursor_.must_be_free(ring_, slot, lane == cursor_.chunk % ring_slots)) {
        if (!empty_[lane].has_passed(slot.chunk)) return false;
        slot.is_held = slot.is_flying = false;
      }
      if (cursor_.must_have_landed(ring_, slot)) {
        if (!full_[lane].has_passed(slot.chunk)) return false;
        slot.is_flying = false;
      }
    }
    own.offset = cursor_.offset;
    faults += own.offset < ring_.begin || own.offset + own.bytes > ring_.end;
    for (const model_chunk& other : std::span(chunks_).first(cursor_.chunk))
      faults +=
          other.readers_left > 0 && other.offset < own.offset + own.bytes && own.offset < other.offset + other.bytes;
    flying_.push_back(cursor_.chunk);
    slots_[cursor_.chunk % ring_slots] = cursor_.slot_for(own.bytes);
    cursor_.pass(own.bytes);
    has_reserved_ = false;
    return true;
  }

  /// Copies land in any order.
  bool land(random_numbers& random) {
    if (flying_.empty()) return false;
    const auto chosen = flying_.begin() + random.below(static_cast<int>(flying_.size()));
    chunks_[*chosen].has_landed = true;
    ++full_[*chosen % ring_slots].phases;
    flying_.erase(chosen);
    return true;
  }

  bool consume(int warp) {
    word& next = next_read_[warp];
    while (next < chunks_.size() && !chunks_[next].is_read_by(warp)) ++next;
    if (next == chunks_.size() || !full_[next % ring_slots].has_passed(next)) return false;
    faults += !chunks_[next].has_landed;
    if (--chunks_[next].readers_left == 0) ++empty_[next % ring_slots].phases;
    ++next;
    return true;
  }

  int faults = 0;

 private:
  ring_settings ring_;
  ring_cursor cursor_;
  bool has_reserved_ = false;
  std::vector<model_chunk> chunks_;
  std::vector<word> flying_;
  ring_slot slots_[ring_slots] = {};
  model_mbarrier full_[ring_slots];
  model_mbarrier empty_[ring_slots];
  word next_read_[block_warps] = {};
};

}  // namespace

TEST_CASE("the ring never deadlocks, overwrites an unread chunk, or hands out one that has not landed") {
  random_numbers random(GENERATE(range(1, 200)));
  const word size = 2 * chunk_bytes + 128 * random.below(random.below(2) == 0 ? 8 : 1300);
  const word in_flight = chunk_bytes * (2 + random.below(5));
  model_ring ring({1024, 1024 + size, {in_flight}}, 200, random);

  // Each party has a speed of its own, so that some starve for long.
  std::array<int, block_warps + 2> slowness{};
  for (int& each : slowness) each = 1 << random.below(7);
  for (int idle_rounds = 0; !ring.is_done();) {
    bool has_moved = false;
    for (int party = 0; party < std::ssize(slowness); ++party)
      if (idle_rounds > 200 || random.below(slowness[party]) == 0)
        has_moved |= party < block_warps    ? ring.consume(party)
                     : party == block_warps ? ring.produce()
                                            : ring.land(random);
    idle_rounds = has_moved ? 0 : idle_rounds + 1;
    if (idle_rounds > 202) FAIL("deadlock");
  }
  CHECK(ring.faults == 0);
}

TEST_CASE("no value from an earlier step has the current step's tag") {
  random_numbers random(1);
  step_tags tags;
  word values[most_decode_tokens] = {};
  int stale = 0;
  int clearings = 0;
  for (int step = 0; step < 5000; ++step) {
    const int tokens = random.below(4) == 0 ? 1 + random.below(most_decode_tokens) : 1;
    if (tags.needs_clearing(tokens)) {
      std::ranges::fill(values, 0);
      ++clearings;
    }
    const word tag = tags.start_step(tokens);
    const bool fails = random.below(20) == 0;
    for (word& value : std::span(values).first(tokens)) {
      stale += has_tag(value, tag);
      if (!fails || random.below(2) == 0) value = tag;
    }
    if (fails) tags.abandon_step();
  }
  CHECK(stale == 0);
  CHECK(clearings < 2500);
}
