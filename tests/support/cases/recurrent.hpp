#pragma once

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <span>
#include <vector>

#include "support/back_end.hpp"
#include "support/examination.hpp"
#include "support/recurrent_layers.hpp"

// The recurrent ops against the reference. `load` is for `recurrent_layers`, and `chunked` is the back end's limit for
// steps that it may take in chunks.
namespace tgraph::testing::recurrent {

using reference::delta_shape, reference::delta_token;
using table = std::vector<delta_token>;

inline constexpr double in_floats = 1e-10;
inline constexpr int vocabulary = 97;

inline row random_row(random_numbers& random, int size, double scale = 1, double offset = 0) {
  row values(size);
  for (double& each : values) each = static_cast<float>(random.centred() * scale + offset);
  return values;
}

/// The keys have something in common, so that tokens interfere, and the decays are slow, so that chunks do.
inline table random_table(const delta_shape& shape) {
  random_numbers random(shape.size);
  const int keys = shape.key_heads * shape.size;
  table tokens;
  while (tokens.size() < vocabulary)
    tokens.push_back({random_row(random, keys, 1, 0.5),
                      reference::unit_heads(random_row(random, keys, 1, 0.5), shape.size, 0),
                      random_row(random, shape.value_heads * shape.size),
                      random_row(random, shape.value_heads * shape.gates_a_head, 0.01, -0.02),
                      random_row(random, shape.value_heads, 0.25, 0.5)});
  return tokens;
}

inline options with_room(int sequences, int snapshots = 1) {
  options wanted = sized(1024, 512, sequences);
  wanted.snapshots = snapshots;
  return wanted;
}

inline std::string describe(const delta_shape& shape) {
  return detail::concatenate(shape.value_heads, "/", shape.key_heads, " heads of ", shape.size, " with ",
                             shape.gates_a_head, " gates", shape.is_grouped ? ", grouped" : "");
}

inline examination examine_delta_net(loader load, const delta_shape& shape, const table& tokens, const options& wanted,
                                     int padding = 0) {
  const checkpoint file = recurrent_layers::weights(recurrent_layers::stored_snapshots, shape, tokens, padding).file;
  return {load(file, wanted), vocabulary, [=](std::span<const token> ids) {
            reference::delta_net net(shape);
            rows results;
            for (const token id : ids) results.push_back(net.step(tokens[id]));
            return results;
          }};
}

inline double silu(double x) { return x / (1 + std::exp(-x)); }

inline rows mix(const checkpoint& file, const delta_shape& shape, const table& tokens, std::span<const token> ids) {
  constexpr double epsilon = recurrent_layers::epsilon;
  const auto convolved = [&](row delta_token::* part, const char* kernel, double (*activation)(double)) {
    rows inputs;
    for (const token id : ids) inputs.push_back(tokens[id].*part);
    return reference::convolve(inputs, file.tensors.at(kernel), activation);
  };
  const rows queries = convolved(&delta_token::queries, "query_kernel.weight", silu);
  const rows keys = convolved(&delta_token::keys, "key_kernel.weight", [](double x) { return x; });
  const rows values = convolved(&delta_token::values, "value_kernel.weight", silu);
  const row gain = reference::row_of(file.tensors.at("gain.weight"));
  reference::delta_net net(shape);
  rows results(ids.size());
  for (std::size_t t = 0; t < ids.size(); ++t) {
    const delta_token& own = tokens[ids[t]];
    const row y = net.step({reference::unit_heads(queries[t], shape.size, epsilon),
                            reference::unit_heads(keys[t], shape.size, epsilon), values[t], own.gates, own.beta});
    for (auto head = y.begin(); head != y.end(); head += shape.size) {
      const rows normed = reference::normalise({row(head, head + shape.size)}, gain, epsilon);
      for (const double value : normed[0]) results[t].push_back(value * own.values[results[t].size()]);
    }
  }
  return results;
}

inline checkpoint mixer_weights(const delta_shape& shape, const table& tokens, int width, int padding = 0) {
  synthetic made = recurrent_layers::weights(recurrent_layers::mixer, shape, tokens, padding);
  made.add_matrix("query_kernel.weight", width, shape.key_heads * shape.size);
  made.add_matrix("key_kernel.weight", 4, shape.key_heads * shape.size);
  made.add_matrix("value_kernel.weight", width, shape.value_heads * shape.size);
  made.add_gain("gain.weight", shape.size);
  return made.file;
}

inline examination examine_mixer(loader load, const delta_shape& shape, const options& wanted, int width = 4,
                                 int padding = 0) {
  const table tokens = random_table(shape);
  const checkpoint file = mixer_weights(shape, tokens, width, padding);
  return {load(file, wanted), vocabulary, [=](std::span<const token> ids) { return mix(file, shape, tokens, ids); }};
}

/// Three sequences go through short steps and then long ones, and withdraw all that `snapshots` allows after each.
inline void check_steps(examination test, int snapshots, double chunked) {
  const auto run = [&](const std::vector<std::vector<int>>& steps) {
    for (const std::vector<int>& counts : steps) {
      test.feed(counts);
      if (counts[0] >= snapshots && snapshots > 1) test.withdraw(0, snapshots - 1);
    }
    return test.error();
  };
  CHECK(run({{1}, {1, 2}, {4}, {2, 2}, {3}, {5, 0, 3}, {1, 1, 1}, {8}, {9, 6, 1}, {16}, {17}, {2, 30, 1}, {1, 1, 1}}) <=
        in_floats);
  const int least = 63 + snapshots;  // For a chunk.
  CHECK(run({{least - 1}, {1}}) <= in_floats);
  CHECK(run({{least}, {1}, {least + 1}, {3, 140, 70}, {1, 1, 1}}) <= chunked);
  CHECK(test.counts().steps == 20);
}

inline void check_delta_nets(loader load, double chunked) {
  struct variant {
    delta_shape shape;
    int snapshots;
    int padding;
  };
  for (const auto& [shape, snapshots, padding] : {variant{{128, 2, 4}, 1, 0},
                                                  {{128, 1, 1}, 4, 0},
                                                  {{64, 2, 6, 1, true}, 16, 0},
                                                  {{64, 2, 2}, 2, 3},
                                                  {{128, 1, 2, 128}, 3, 0},
                                                  {{80, 3, 3}, 1, 1}}) {
    INFO(describe(shape));
    check_steps(examine_delta_net(load, shape, random_table(shape), with_room(3, snapshots), padding), snapshots,
                chunked);
  }
}

inline void check_mixers(loader load, double chunked) {
  struct variant {
    delta_shape shape;
    int snapshots;
    int width;
    int padding;
  };
  for (const auto& [shape, snapshots, width, padding] : {variant{{128, 2, 4}, 4, 4, 0},
                                                         {{64, 2, 6, 1, true}, 1, 4, 5},
                                                         {{16, 25, 50, 16}, 16, 16, 0},
                                                         {{48, 1, 3, 48, true}, 2, 5, 1},
                                                         {{80, 2, 2}, 1, 2, 0},
                                                         {{112, 1, 1}, 3, 1, 0}}) {
    INFO(describe(shape) << ", width " << width);
    check_steps(examine_mixer(load, shape, with_room(3, snapshots), width, padding), snapshots, chunked);
  }

  examination many = examine_mixer(load, {32, 2, 4}, with_room(70));
  for (const int count : {70, 2, 8, 9, 16, 17, 64}) many.feed(std::vector(count, 1));
  CHECK(many.error() <= in_floats);
}

inline void check_unit_convolutions(loader load) {
  for (const auto& [size, heads, width] : {std::array{128, 3, 4}, {300, 2, 4}, {7, 9, 6}}) {
    INFO("rows of " << size << ", width " << width);
    random_numbers random(size);
    rows inputs;
    while (inputs.size() < vocabulary) inputs.push_back(random_row(random, size * heads));
    for (row& each : inputs)  // Shorter than epsilon.
      for (int i = 0; i < size; ++i) each[i] *= 0x1p-20;
    synthetic made = recurrent_layers::weights(recurrent_layers::unit_convolution, inputs);
    made.set("size", size);
    made.add_matrix("kernel.weight", width, size * heads);
    const auto expect = [&, size = size](std::span<const token> ids) {
      rows results = reference::convolve(reference::gather(made.file.tensors.at("table.weight"), ids),
                                         made.file.tensors.at("kernel.weight"), silu);
      for (row& each : results) each = reference::unit_heads(each, size, recurrent_layers::epsilon);
      return results;
    };
    check_steps({load(made.file, with_room(3, 4)), vocabulary, expect}, 4, in_floats);
  }
}

/// The snapshots are zeros for all but a step's last few tokens, and the state carries on from them.
inline void check_visible_snapshots(loader load, double chunked) {
  const delta_shape shape{64, 1, 2};
  const table tokens = random_table(shape);
  const checkpoint file = recurrent_layers::weights(recurrent_layers::visible_snapshots, shape, tokens).file;
  for (const int snapshots : {1, 3}) {
    std::vector<int> ends;
    const auto expect = [&](std::span<const token> ids) {
      reference::delta_net net(shape);
      rows results;
      for (int t = 0; t < std::ssize(ids); ++t) {
        row& y = results.emplace_back(net.step(tokens[ids[t]]));
        const bool is_kept = *std::upper_bound(ends.begin(), ends.end(), t) - t <= snapshots;
        for (const double value : net.matrices()) y.push_back(is_kept ? value : 0);
      }
      return results;
    };
    examination test(load(file, with_room(1, snapshots)), vocabulary, expect);
    for (const int count : {1, 5, 20, 64, 66, 1, 130, 2}) {
      test.feed({count});
      ends.push_back(test.size(0));
    }
    CHECK(test.error() <= chunked);
  }
}

inline void check_extremes(loader load, double chunked) {
  const delta_shape shape{128, 1, 2};
  const auto error_with = [&](std::invocable<delta_token&, int> auto change) {
    table tokens = random_table(shape);
    for (int id = 0; id < vocabulary; ++id) change(tokens[id], id);
    examination test = examine_delta_net(load, shape, tokens, with_room(1));
    for (const int count : {64, 1, 128, 3}) test.feed({count});
    return test.error();
  };
  const auto scale = [](row& values, double factor) {
    for (double& each : values) each *= factor;
  };
  CHECK(error_with([](delta_token& each, int /*id*/) {
          each.gates.assign(2, std::log(1e-12));
          each.queries = each.keys;  // All that is left is their product, which must not be one that cancels.
        }) <= chunked);
  CHECK(error_with([](delta_token& each, int id) { each.gates[0] = id % 16 == 0 ? -1e30 : 0; }) <= chunked);
  for (const double factor : {0x1p20, 0x1p-20}) {
    INFO("times " << factor);
    CHECK(error_with([&](delta_token& each, int id) {
            scale(each.queries, id % 2 == 0 ? factor : 1);
            scale(each.values, factor * factor);
          }) <= chunked);
    CHECK(error_with([&](delta_token& each, int /*id*/) {
            scale(each.keys, factor);
            scale(each.beta, 1 / (factor * factor));
          }) <= chunked);
  }
  CHECK(error_with([&](delta_token& each, int id) { scale(id % 2 == 0 ? each.keys : each.values, id % 8 > 1); }) <=
        chunked);
}

/// The first sequence leaves NaNs, which not even a product with zero would hide.
inline void check_reused_slots(loader load, double chunked) {
  const delta_shape shape{64, 1, 2};
  table tokens = random_table(shape);
  delta_token& poison = tokens.emplace_back(tokens[0]);
  for (row* part : {&poison.queries, &poison.keys, &poison.values}) part->assign(part->size(), NAN);
  const checkpoint file = mixer_weights(shape, tokens, 6);
  model loaded = load(file, with_room(1, 2));
  for (const int count : {1, 4, 12, 20, 70}) {
    INFO("starting with " << count << " tokens");
    REQUIRE(std::isnan(loaded.start().feed(std::vector<token>(40, vocabulary))[0]));
    const std::vector<token> ids = random_tokens(count + 2, vocabulary);
    sequence text = loaded.start();
    CHECK(worst_nmse(feed_in_chunks(text, ids, {static_cast<std::size_t>(count), 1, 1}),
                     mix(file, shape, tokens, ids)) <= (count < 64 ? in_floats : chunked));
  }
}

inline void check_same_bits(loader load) {
  const delta_shape shape{128, 2, 4};
  model loaded = load(mixer_weights(shape, random_table(shape), 4), with_room(1, 4));
  const auto run = [&] {
    sequence text = loaded.start();
    return feed_in_chunks(text, random_tokens(330, vocabulary), {300, 1, 4, 20});
  };
  const observed first = run();
  for (int again = 0; again < 3; ++again) CHECK((run() == first));
}

}  // namespace tgraph::testing::recurrent
