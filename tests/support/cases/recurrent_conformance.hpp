#pragma once

#include <tgraph/io/gguf.hpp>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#include "support/back_end.hpp"
#include "support/recurrent_layers.hpp"

// The conformance cases of the recurrent ops. `load` is for `recurrent_layers`.
namespace tgraph::testing::recurrent_conformance {

struct op_case {
  const checkpoint& file;
  std::string name;

  double operator[](const char* parameter) const { return file.number(name + "." + parameter); }
  int extent(const char* role, int axis) const { return static_cast<int>(tensor(role).extents[axis]); }
  const stored_tensor& tensor(const char* role) const { return file.tensors.at(name + "." + role); }

  /// Part `index` of a tensor's values, if they are cut into `parts`.
  row part(const char* role, int index = 0, int parts = 1) const {
    const std::int64_t count = tensor(role).rows() / parts;
    row values;
    for (std::int64_t i = index * count; i < (index + 1) * count; ++i)
      for (const float value : decoded_row(tensor(role), i)) values.push_back(value);
    return values;
  }
};

inline void for_each_case(const std::string& family, std::invocable<op_case> auto run) {
  const char* folder = std::getenv("TGRAPH_CONFORMANCE_DIR");
  if (folder == nullptr || *folder == '\0') SKIP("TGRAPH_CONFORMANCE_DIR is not set");
  const checkpoint file = read_gguf(folder + ("/ops/" + family) + ".gguf");
  REQUIRE(!file.metadata.at("cases").strings.empty());
  for (const std::string& name : file.metadata.at("cases").strings) {
    INFO(name);
    run(op_case{file, name});
  }
}

/// Feeds sequence `b` the `count` ids from `first + b * stride`, all together. It gives their last `outputs` logits.
inline rows feed(model& loaded, std::span<sequence> texts, int first, int stride, int count, int outputs) {
  std::vector<token> ids(first + texts.size() * stride + count);
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<input> inputs;
  for (sequence& text : texts)
    inputs.push_back({&text, std::span(ids).subspan(first + inputs.size() * stride, count), outputs});
  rows seen;
  loaded.feed(inputs, [&](int /*input*/, int /*index*/, std::span<const float> got) {
    seen.emplace_back(got.begin(), got.end());
  });
  return seen;
}

inline std::vector<sequence> start(model& loaded, int count) {
  std::vector<sequence> texts;
  while (std::ssize(texts) < count) texts.push_back(loaded.start());
  return texts;
}

/// The history is fed as tokens.
inline void check_convolutions(loader load) {
  for_each_case("ssm_conv", [&](const op_case& c) {
    const int length = c.extent("x", 0);
    const int channels = c.extent("x", 1);
    const int sequences = c.extent("x", 2);
    const int past = c.extent("kernel", 0) - 1;
    rows inputs(sequences * length);
    for (int i = 0; i < sequences * channels; ++i)
      for (int t = 0; const float value : decoded_row(c.tensor("x"), i))
        inputs[i / channels * length + t++].push_back(value);
    synthetic made = recurrent_layers::weights(recurrent_layers::convolution, inputs);
    made.file.tensors["kernel.weight"] = c.tensor("kernel");

    model loaded = load(made.file, sized(length, 512, sequences));
    std::vector<sequence> texts = start(loaded, sequences);
    feed(loaded, texts, 0, length, past, 0);
    row got;
    for (const row& y : feed(loaded, texts, past, length, length - past, length - past))
      got.insert(got.end(), y.begin(), y.end());
    CHECK(nmse(got, c.part("out")) <= c["max_nmse"]);
  });
}

/// With a unit key, a beta of 1 and no decay, a token sets one column of each matrix. With a beta of 0 it reads one.
inline reference::delta_token column_token(const reference::delta_shape& shape, int column, const row& matrices = {}) {
  reference::delta_token token{row(shape.key_heads * shape.size), row(shape.key_heads * shape.size),
                               row(shape.value_heads * shape.size), row(shape.value_heads * shape.gates_a_head),
                               row(shape.value_heads, matrices.empty() ? 0 : 1)};
  for (int head = 0; head < shape.key_heads; ++head) {
    token.queries[head * shape.size + column] = std::sqrt(shape.size);
    token.keys[head * shape.size + column] = 1;
  }
  for (std::size_t j = 0; j < matrices.size() / shape.size; ++j) token.values[j] = matrices[j * shape.size + column];
  return token;
}

inline void check_delta_net(loader load, recurrent_layers::kind kind, const op_case& c) {
  const reference::delta_shape shape{c.extent("v", 0), c.extent("k", 1), c.extent("v", 1), c.extent("g", 0)};
  const int size = shape.size;
  const int length = c.extent("v", 2);
  const int sequences = c.extent("v", 3);
  const int results = shape.value_heads * size;
  std::vector<reference::delta_token> table(size);  // Tokens that read, those that set each sequence, and the case's.
  for (int i = 0; i < size; ++i) table[i] = column_token(shape, i);
  for (int b = 0; b < sequences; ++b) {
    const row state = c.part("state", b, sequences);
    for (int i = 0; i < size; ++i) table.push_back(column_token(shape, i, state));
  }
  for (int i = 0; i < sequences * length; ++i) {
    const auto own = [&](const char* role) { return c.part(role, i, sequences * length); };
    table.push_back({own("q"), own("k"), own("v"), own("g"), own("beta")});
  }

  // Steps too short for a chunk, whose precision is less, set and read the matrices.
  options wanted = sized(2 * size + length, 512, sequences + 1);
  wanted.snapshots = static_cast<int>(c["K"]);
  model loaded = load(recurrent_layers::weights(kind, shape, table).file, wanted);
  std::vector<sequence> texts = start(loaded, sequences);
  for (int i = 0; i < size; i += 16) feed(loaded, texts, size + i, size, 16, 0);
  const rows seen = feed(loaded, texts, (1 + sequences) * size, length, length, length);
  row out;
  for (const row& y : seen) out.insert(out.end(), y.begin(), y.begin() + results);
  CHECK(nmse(out, c.part("out")) <= c["max_nmse"]);

  row shown;
  row kept;
  for (int back = 0; back < c.extent("snapshots", 3); ++back)
    for (int b = 0; b < sequences; ++b) {
      const row& y = seen[(b + 1) * length - 1 - back];
      shown.insert(shown.end(), y.begin() + results, y.end());
      sequence copy = texts[b].fork();
      copy.truncate(copy.size() - back);
      kept.resize(kept.size() + results * size);
      for (int i = 0; i < size; i += 16)
        for (int column = i; const row& values : feed(loaded, {&copy, 1}, i, 0, 16, 16)) {
          for (int j = 0; j < results; ++j) kept[kept.size() - (results - j) * size + column] = values[j];
          ++column;
        }
    }
  CHECK(nmse(kept, c.part("snapshots")) <= c["max_nmse"]);
  if (kind == recurrent_layers::visible_snapshots) CHECK(nmse(shown, c.part("snapshots")) <= c["max_nmse"]);
}

inline void check_delta_nets(loader load) {
  for_each_case("gated_delta_net", [&](const op_case& c) {
    check_delta_net(load, recurrent_layers::visible_snapshots, c);
    check_delta_net(load, recurrent_layers::stored_snapshots, c);
  });
}

}  // namespace tgraph::testing::recurrent_conformance
