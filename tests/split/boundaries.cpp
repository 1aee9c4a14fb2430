#include <tgraph/split/boundaries.hpp>
#include <tgraph/split/split_tensor.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "support/errors.hpp"
#include "support/random.hpp"

using namespace tgraph::detail;
using namespace tgraph::testing;
using counts = std::vector<std::int64_t>;

namespace {

counts cut_once(const std::vector<double>& shares, std::int64_t parts, const std::vector<linked_extent>& tensors) {
  return cutter(shares).cut(parts, tensors).bounds;
}

}  // namespace

TEST_CASE("cuts prefer multiples of 128, unless that leaves a rank idle") {
  CHECK(cut_once({1, 1, 1}, 1024, {{1, 32}}) == counts{0, 384, 768, 1024});
  CHECK(cut_once({1, 1, 1}, 256, {{1, 32}}) == counts{0, 96, 192, 256});
  CHECK(cut_once({3, 1}, 1024, {{1}}) == counts{0, 768, 1024});
  CHECK(cut_once({1, 1}, 333, {{1}}) == counts{0, 256, 333});
}

TEST_CASE("linked tensors take the coarsest format, and a rank may get nothing") {
  CHECK(cut_once({1, 1, 1}, 1024, {{1, 32}, {1, 256}}) == counts{0, 512, 768, 1024});
  CHECK(cut_once({1, 1, 1}, 2, {{256, 32}, {64}}) == counts{0, 1, 2, 2});
  CHECK(cut_once({1, 1}, 4, {{128, 256}, {64}}) == counts{0, 2, 4});
  CHECK(cut_once({1, 1}, 3, {{48, 32}}) == counts{0, 3, 3});
}

TEST_CASE("the rounding rotates from layer to layer") {
  const std::vector<double> shares{1, 1, 1};
  const linked_extent head{128};
  cutter knife(shares);
  for (const counts& wanted : {counts{0, 2, 3, 4}, {0, 1, 3, 4}, {0, 1, 2, 4}, {0, 2, 3, 4}})
    CHECK(knife.cut(4, {&head, 1}).bounds == wanted);
}

TEST_CASE("random cuts cover the parts, keep blocks whole and even out") {
  random_numbers random(7);
  for (int round = 0; round < 500; ++round) {
    std::vector<double> shares(1 + random.below(8));
    for (double& share : shares) share = 1 + random.below(5);
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    std::vector<linked_extent> tensors(1 + random.below(3));
    for (linked_extent& each : tensors) each = {1 << random.below(9), std::array{1, 32, 256}[random.below(3)]};
    const std::int64_t parts = (1 + random.below(40)) << random.below(9);
    INFO("round " << round);

    constexpr int layers = 200;
    cutter knife(shares);
    std::vector<double> sums(shares.size());
    bool is_legal = true;
    for (int layer = 0; layer < layers; ++layer) {
      const auto [bounds, least] = knife.cut(parts, tensors);
      is_legal = is_legal && bounds.front() == 0 && bounds.back() == parts && std::ranges::is_sorted(bounds) &&
                 parts % least == 0;
      for (std::size_t rank = 0; rank < shares.size(); ++rank) {
        sums[rank] += static_cast<double>(bounds[rank + 1] - bounds[rank]);
        for (const linked_extent& each : tensors)
          is_legal = is_legal && (bounds[rank] == parts || bounds[rank] * each.each_part % each.block == 0);
      }
    }
    CHECK(is_legal);
    for (std::size_t rank = 0; rank < shares.size(); ++rank)
      CHECK(std::abs(sums[rank] / static_cast<double>(layers * parts) - shares[rank] / total) <= 0.02);
  }
}

TEST_CASE("any byte range of a split tensor can be written and read") {
  random_numbers random(3);
  for (int round = 0; round < 300; ++round) {
    split_tensor tensor{static_cast<std::size_t>(1 + random.below(6)), {0}};
    for (int rank = random.below(5); rank >= 0; --rank)
      tensor.bounds.push_back(tensor.bounds.back() + random.below(9) + (rank == 0 ? 1 : 0));
    std::vector<std::vector<byte>> stores;
    for (std::size_t rank = 0; rank + 1 < tensor.bounds.size(); ++rank) stores.emplace_back(tensor.bytes_of(rank));
    const std::vector<std::span<byte>> slices(stores.begin(), stores.end());

    std::vector<byte> whole(tensor.bytes());
    const auto some_range = [&] {
      const int first = random.below(static_cast<int>(whole.size()) + 1);
      return std::span(whole).subspan(first, random.below(static_cast<int>(whole.size()) - first + 1));
    };
    for (int turn = 0; turn < 6; ++turn) {
      const std::span<byte> changed = some_range();
      for (byte& each : changed) each = static_cast<byte>(random.next());
      tensor.write(slices, changed.data() - whole.data(), changed);
      const std::span<byte> wanted = some_range();
      std::vector<byte> got(wanted.size());
      tensor.read(slices, wanted.data() - whole.data(), got);
      CHECK(std::ranges::equal(got, wanted));
    }
    for (std::size_t rank = 0; rank < stores.size(); ++rank) {
      std::vector<byte> own;
      for (std::size_t i = 0; i < whole.size(); ++i)
        if (i % tensor.bounds.back() >= tensor.bounds[rank] && i % tensor.bounds.back() < tensor.bounds[rank + 1])
          own.push_back(whole[i]);
      CHECK(own == stores[rank]);
    }
    check_error([&] { tensor.read(slices, 1, whole); }, {"do not lie in a tensor"});
  }
}
