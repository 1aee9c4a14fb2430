// What users add outside the library. It has only the headers, and nvcc compiles it if there is one.
#ifndef TGRAPH_FORMATS
#define TGRAPH_FORMATS f32
#endif
#include "own_formats.hpp"

#include <tgraph/split/load.hpp>
#ifdef __CUDACC__
#include <tgraph/split/load.cuh>
#endif

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>
#include <vector>

#include "own_ops.hpp"
#include "support/error_kinds.hpp"
#include "support/logits.hpp"
#include "support/plans.hpp"
#include "support/random.hpp"

using namespace outside;
using namespace tgraph::testing;

namespace {

constexpr int width = 64;
constexpr int vocabulary = 20;

struct plain_ends {
  static constexpr tensor embed(builder& g) { return embedding(g.matrix("table")); }
  static constexpr tensor head(builder& g, tensor x) { return g.matrix("output") * x; }
};

struct butterflies : plain_ends {
  static constexpr tensor layer(builder& g, tensor x) {
    const auto [sum, difference] = function<butterfly>{}(g.matrix("a") * x, g.matrix("b") * x, g.literal(0.5));
    return g.matrix("down") * (tgraph::tanh(sum) * difference);
  }

  static constexpr auto tensor_parallel =
      std::to_array<placement>({{"a", split::rows}, {"b", split::rows}, {"down", split::columns}});
};

constexpr auto own_rules = rules::starting_with<tanh_into_product>;
constexpr auto only_own_rule = rule_set<tanh_into_product>;

constexpr tensor product(builder& /*g*/, tensor x) { return tgraph::tanh(x) * x; }
constexpr tensor shared_product(builder& /*g*/, tensor x) {
  const auto bent = tgraph::tanh(x);
  return bent * x + bent;
}
static_assert(fuses_to<product, only_own_rule, tanh_times>);
static_assert(is_left_alone<shared_product, only_own_rule>);

struct bent_layers : plain_ends {
  static constexpr tensor layer(builder& g, tensor x) {
    return tgraph::tanh(tap("product", g.matrix("a") * function<sometimes_silent>{}(x)));
  }
};
using tapped_layers = tapped<bent_layers, "embed", "product">;

// A tap that nobody asks for does not even part a matmul from its activation.
static_assert(fuses_to<bent_layers::layer, rules::batch, sometimes_silent, ops::then<ops::matmul, ops::tanh>>);

struct encoding {
  format_id id;
  int stored_bits;
  int codes;
  int zero;
  bool has_offset;
};
constexpr encoding ternaries{ternary::id, 2, 3, 1, false};
constexpr encoding octals{octal::id, 4, 8, 4, true};
constexpr encoding six_bits{six_bit::id, 8, 64, 32, false};

/// A file, and the same matrices as doubles.
struct weights {
  checkpoint file;
  std::map<std::string, rows> values;

  weights() {
    file.set("general.architecture", "outside");
    file.set("outside.block_count", 2);
    random_numbers random(1);
    add("table", vocabulary, ternaries, random);
    add("a", width, octals, random);
    add("b", width, six_bits, random);
    add("down", width, ternaries, random);
    add("output", vocabulary, octals, random);
  }

  void add(const std::string& name, int count, const encoding& kind, random_numbers& random) {
    std::vector<std::uint8_t> bytes;
    const auto add_half = [&](double value) {
      const std::uint16_t bits = detail::narrow_to_half(static_cast<float>(value));
      bytes.insert(bytes.end(), {static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(bits >> 8)});
    };
    for (row& each : values[name] = rows(count))
      for (int column = 0; column < width; ++column) {
        const double scale = (column < 32 ? 0.125 : 0.25) / kind.zero;
        if (column % 32 == 0) add_half(scale);
        if (column % 32 == 0 && kind.has_offset) add_half(-kind.zero * scale);
        if (column * kind.stored_bits % 8 == 0) bytes.push_back(0);
        const int code = random.below(kind.codes);
        bytes.back() |= code << column * kind.stored_bits % 8;
        each.push_back((code - kind.zero) * scale);
      }
    file.add_tensor(name + ".weight", kind.id, {width, count, 1, 1}, bytes);
  }

  row times(const char* name, const row& x) const {
    row y;
    for (const row& each : values.at(name)) y.push_back(std::inner_product(each.begin(), each.end(), x.begin(), 0.0));
    return y;
  }

  row butterfly_logits(token id) const {
    row x = values.at("table")[id];
    for (int layer = 0; layer < 2; ++layer) {
      const row a = times("a", x);
      const row b = times("b", x);
      for (int i = 0; i < width; ++i) x[i] = std::tanh(a[i] + b[i] / 2) * (a[i] - b[i] / 2);
      x = times("down", x);
    }
    return times("output", x);
  }
};

constexpr double quantised_limit = 2e-3;

options each_device() {
#ifdef __CUDACC__
  if (GENERATE(false, true) && gpu::is_available()) return {.device = device::cuda};
#endif
  return {.device = device::cpu, .threads = 2};
}

template <class Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted) {
#ifdef __CUDACC__
  if (wanted.device == device::cuda) return gpu::load<Architecture, Rules>(file, wanted);
#endif
  return cpu::load<Architecture, Rules>(file, wanted);
}

model load_butterflies(const checkpoint& file, const options& wanted) {
  if (!wanted.is_split()) return load<butterflies, own_rules>(file, wanted);
#ifdef __CUDACC__
  if (wanted.device == device::cuda) return gpu::load_split<butterflies, own_rules>(file, wanted);
#endif
  return cpu::load_split<butterflies, own_rules>(file, wanted);
}

row widened(std::span<const float> values) { return {values.begin(), values.end()}; }

}  // namespace

TEST_CASE("a user's ops, rule and formats give the right logits, whole and split") {
  const weights made;
  options wanted = each_device();
  if (GENERATE(false, true)) wanted.split = {1, 1};
  model loaded = load_butterflies(made.file, wanted);
  CHECK(std::ranges::count(loaded.plan().stages, "tanh_times", &stage_report::name) == 1);
  sequence text = loaded.start();
  for (const int count : {1, 1, 1, 3, 3, 3, 12, 40, 40, 40}) {
    const std::vector<token> ids = random_tokens(count, vocabulary, text.size());
    for (const auto& [index, logits] : feed_showing_all(text, ids))
      CHECK(nmse(logits, made.butterfly_logits(text.tokens()[index])) < quantised_limit);
  }
  if (wanted.device == device::cuda) CHECK(loaded.counts().graph_replays == 6);
}

TEST_CASE("a user's rule changes nothing") {
  const weights made;
  const std::vector<token> ids = random_tokens(12, vocabulary);
  sequence fused = load_butterflies(made.file, {.device = device::cpu, .threads = 1}).start();
  sequence unfused = cpu::load<butterflies, rules::unfused>(made.file, {.threads = 1}).start();
  CHECK(nmse(widened(fused.feed(ids)), widened(unfused.feed(ids))) < 1e-10);
}

TEST_CASE("taps give each layer's values for the last tokens") {
  const weights made;
  options wanted = each_device();
  wanted.batch = 30;
  model loaded = load<tapped_layers>(made.file, wanted);
  const model_info& info = loaded.info();
  REQUIRE(info.taps.size() == 3);
  REQUIRE(info.tap_size == 3 * width);
  CHECK((info.taps[0].name == "embed" && info.taps[0].layer == -1));
  CHECK((info.taps[2].name == "product" && info.taps[2].layer == 1 && info.taps[2].columns == width));

  sequence text = loaded.start();
  for (const int count : {1, 4, 50}) {
    const std::vector<token> ids = random_tokens(count, vocabulary, count);
    const int kept = std::min(count, 40);
    std::vector<float> values(kept * info.tap_size);
    const input only{.target = &text, .tokens = ids, .taps = values};
    loaded.feed(only);
    for (int i = 0; i < kept; ++i) {
      row x = made.values.at("table")[ids[count - kept + i]];
      for (const tap_info& tap : info.taps) {
        if (tap.layer >= 0) x = made.times("a", x);
        CHECK(nmse(widened(std::span(values).subspan(i * info.tap_size + tap.offset, width)), x) < quantised_limit);
        for (double& each : x) each = tap.layer >= 0 ? std::tanh(each) : each;
      }
    }
  }
  std::vector<float> odd(5);
  const token one = 1;
  const input bad{.target = &text, .tokens = {&one, 1}, .taps = odd};
  check_error([&] { loaded.feed(bad); }, {"room for 5 values", "taps"});
}

#ifdef __CUDACC__
TEST_CASE("a kernel waits for a slow one before it, a thousand times") {
  if (!gpu::is_available()) SKIP("there is no usable GPU");
  const weights made;
  sequence text = load_butterflies(made.file, {.device = device::cuda}).start();
  const rows first{widened(text.feed(0)), widened(text.feed(1))};
  CHECK(nmse(first[1], made.butterfly_logits(1)) < quantised_limit);
  int same = 0;
  for (int i = 0; i < 1000; ++i) same += widened(text.feed(i % 2)) == first[i % 2] ? 1 : 0;
  CHECK(same == 1000);
}

TEST_CASE("ops with their own kernels in every layer keep a model out of the persistent kernel") {
  if (!gpu::is_available()) SKIP("there is no usable GPU");
  const weights made;
  CHECK(load_butterflies(made.file, {.device = device::cuda}).info().lowering == "kernels");
  check_error([&] { load_butterflies(made.file, {.device = device::cuda, .lowering = lowering::persistent}); },
              {"the persistent kernel cannot run"});
}

TEST_CASE("after a wait times out, the model and CUDA still work") {
  const weights made;
  if (!gpu::is_available() || gpu::describe<tapped_layers>(made.file).model.lowering != "persistent")
    SKIP("there is no GPU on which the persistent kernel is the default");
  const lowering how = GENERATE(lowering::persistent, lowering::automatic);
  model loaded = gpu::load<tapped_layers>(made.file, {.lowering = how});
  sequence text = loaded.start();
  const row before = widened(text.feed(3));

  const std::vector<float> large(width, 2000);
  const input silencing{.target = &text, .embeddings = large};
  check_failure([&] { loaded.feed(silencing); }, error_kind::device_failure, {"timed out"});
  CHECK(text.size() == 1);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  CHECK(loaded.info().lowering == (how == lowering::persistent ? "persistent" : "kernels"));
  CHECK(loaded.info().fallbacks.empty() == (how == lowering::persistent));
  CHECK(nmse(widened(text.feed(3)), before) < 1e-4);
}
#endif
