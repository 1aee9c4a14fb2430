#pragma once

#include <tgraph/io/gguf.hpp>
#include <tgraph/tgraph.hpp>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "support/back_end.hpp"
#include "support/errors.hpp"
#include "support/reference.hpp"

// Each op of a mixture of experts alone.
namespace tgraph::testing {
namespace expert_ops {

/// A token's row of the table is its input, its choices and some logits. The result is the experts' products, the
/// routing of the logits, and the products' sum under its weights.
struct side_by_side {
  static constexpr tensor embed(builder& g) { return embedding(g.matrix("table")); }

  static constexpr tensor layer(builder& g, tensor row) {
    const auto part = [&](const char* first, const char* count) {
      return slice(row, g.number(first, 0), g.number(count));
    };
    const auto products =
        expert_matmul(g.experts("w"), part("inputs", "used"), heads(part("zero", "inputs"), g.number("columns")));
    const auto [chosen, weights] = route(part("first_logit", "logits"), g.number("used"));
    return concat(concat(merge(products), chosen), concat(weights, weighted_sum(weights, products)));
  }

  static constexpr tensor head(builder& /*g*/, tensor x) { return x * 1.0; }
};

struct problem {
  stored_tensor weights;
  rows inputs;
  rows choices;
  rows logits = rows(inputs.size(), row(choices[0].size()));

  std::size_t used() const { return choices[0].size(); }
  bool shares_input() const { return std::ssize(inputs[0]) == weights.columns(); }

  checkpoint file() const {
    synthetic made;
    made.file.tensors["w.weight"] = weights;
    std::vector<float> table;
    for (std::size_t t = 0; t < inputs.size(); ++t)
      for (const row& part : {inputs[t], choices[t], logits[t]}) table.insert(table.end(), part.begin(), part.end());
    made.add_floats("table.weight", static_cast<int>(table.size() / inputs.size()), table);
    made.set("columns", static_cast<double>(weights.columns()));
    made.set("inputs", static_cast<double>(inputs[0].size()));
    made.set("used", static_cast<double>(used()));
    made.set("first_logit", static_cast<double>(inputs[0].size() + used()));
    made.set("logits", static_cast<double>(logits[0].size()));
    return made.file;
  }

  std::vector<token> tokens() const {
    std::vector<token> all(inputs.size());
    for (std::size_t t = 0; t < all.size(); ++t) all[t] = static_cast<token>(t);
    return all;
  }

  row products(std::size_t t) const {
    row y;
    for (std::size_t rank = 0; rank < used(); ++rank) {
      const auto expert =
          std::clamp<std::int64_t>(static_cast<std::int64_t>(choices[t][rank]), 0, weights.extents[2] - 1);
      for (std::int64_t i = 0; i < weights.extents[1]; ++i)
        y.push_back(reference::dot(reference::row_of(weights, expert * weights.extents[1] + i).data(),
                                   &inputs[t][shares_input() ? 0 : rank * weights.columns()], weights.columns()));
    }
    return y;
  }
};

/// Every token's results, from steps of at most `batch`.
inline observed run(loader load, const problem& given, int batch) {
  sequence text = load(given.file(), sized(static_cast<int>(given.inputs.size()), batch)).start();
  return feed_showing_all(text, given.tokens());
}

inline rows random_rows(std::size_t count, std::size_t size, random_numbers& random) {
  rows made(count, row(size));
  for (row& each : made)
    for (double& value : each) value = random.centred();
  return made;
}

inline stored_tensor random_experts(synthetic& made, int columns, int rows_each, int experts, format_id format) {
  made.add_matrix("experts", columns, rows_each * experts, format);
  stored_tensor found = made.file.tensors.at("experts");
  found.extents = {columns, rows_each, experts, 1};
  return found;
}

template <class T> rows rows_of(const stored_tensor& tensor, std::size_t count) {
  std::vector<T> values(tensor.bytes.size() / sizeof(T));
  std::memcpy(values.data(), tensor.bytes.data(), tensor.bytes.size());
  rows result(count);
  for (std::size_t i = 0; i < values.size(); ++i) result[i / (values.size() / count)].push_back(values[i]);
  return result;
}

inline void check_conformance(loader load, bool is_persistent) {
  const char* folder = std::getenv("TGRAPH_CONFORMANCE_DIR");
  if (folder == nullptr || *folder == '\0') SKIP("TGRAPH_CONFORMANCE_DIR is not set");
  const checkpoint file = read_gguf(std::string(folder) + "/ops/mul_mat_id.gguf");
  REQUIRE(!file.metadata.at("cases").strings.empty());
  for (const std::string& name : file.metadata.at("cases").strings) {
    INFO(name);
    const std::size_t tokens = file.tensors.at(name + ".ids").rows();
    const problem given{file.tensors.at(name + ".w"), rows_of<float>(file.tensors.at(name + ".x"), tokens),
                        rows_of<std::int32_t>(file.tensors.at(name + ".ids"), tokens)};
    if (is_persistent && !given.shares_input()) {  // It takes those only as part of a weighted sum.
      check_error([&] { run(load, given, 1); }, {"expert_matmul", "kernel of its own"});
      continue;
    }
    const row wanted = rows_of<float>(file.tensors.at(name + ".out"), 1)[0];
    for (const int batch : {1, 64}) {
      row got;
      for (const auto& [t, y] : run(load, given, batch))
        got.insert(got.end(), y.begin(), y.begin() + static_cast<int>(wanted.size() / tokens));
      CHECK(nmse(got, wanted) <= file.number(name + ".max_nmse"));
    }
  }
}

inline double worst_product(const observed& seen, const problem& given) {
  double worst = seen.empty() ? infinitely_wrong : 0;
  for (auto [t, y] : seen) {
    const row wanted = given.products(t);
    y.resize(wanted.size());
    worst = std::max(worst, nmse(y, wanted));
  }
  return worst;
}

inline void check_odd_choices(loader load, double limit) {
  synthetic made;
  const stored_tensor weights = random_experts(made, 288, 40, 8, format_id::q8_0);
  for (const row& choice : {row{2, 5, 2}, row{-1, 8, 1e9}}) {
    const problem given{weights, random_rows(32, 288, made.random), rows(32, choice)};
    for (const int batch : {1, 9, 32}) CHECK(worst_product(run(load, given, batch), given) <= limit);
  }
}

inline void check_long_step(loader load, double limit) {
  synthetic made;
  problem given{random_experts(made, 64, 16, 256, format_id::q4_0), random_rows(2040, 64, made.random),
                rows(2040, row(8))};
  for (row& each : given.choices)
    for (double& expert : each) expert = 255 - made.random.below(1 + made.random.below(256));  // Some get hundreds.
  model loaded = load(given.file(), sized(2040, 2040));
  sequence text = loaded.start();
  const std::vector<token> tokens = given.tokens();
  const input all{.target = &text, .tokens = tokens, .outputs = 64};
  observed seen;
  loaded.feed(all, [&](int /*input*/, int t, std::span<const float> y) { seen[t].assign(y.begin(), y.end()); });
  CHECK(loaded.counts().steps == 1);
  CHECK(worst_product(seen, given) <= limit);
}

/// The busiest experts have several blocks of rows, whose sums stream-K cuts at different columns.
inline void check_busy_experts(loader load, double limit) {
  synthetic made;
  problem given{random_experts(made, 2816, 16, 64, format_id::q4_0), random_rows(300, 2816, made.random),
                rows(300, row(4))};
  for (row& each : given.choices)
    for (double& expert : each) expert = made.random.below(1 + made.random.below(1 + made.random.below(64)));
  options wanted = sized(300);
  wanted.logit_rows = 300;
  model loaded = load(given.file(), wanted);
  const auto run_once = [&] {
    sequence text = loaded.start();
    return feed_showing_all(text, given.tokens());
  };
  const observed first = run_once();
  CHECK(worst_product(first, given) <= limit);
  for (int again = 0; again < 3; ++again) CHECK((run_once() == first));
}

inline void check_routing(loader load) {
  for (const int experts : {5, 128, 129, 300, most_experts}) {
    INFO(experts << " experts");
    synthetic made;
    const int used = std::min(experts, experts == 300 ? most_experts_used : 8);
    problem given{random_experts(made, 32, 3, 2, format_id::f32), random_rows(20, 32, made.random),
                  rows(20, row(used, 1)), rows(20, row(experts))};
    for (row& each : given.logits)
      for (double& logit : each) logit = 0.125 * (made.random.below(40) - 30);  // With many ties.
    given.logits[1][0] = given.logits[1][3] = std::numeric_limits<double>::quiet_NaN();
    for (const int batch : {1, 4, 20})
      for (const auto& [t, y] : run(load, given, batch)) {
        const auto logit = [&logits = given.logits[t]](double i) {
          return std::fmax(logits[static_cast<int>(i)], -1e30);
        };
        row order(experts);
        for (int i = 0; i < experts; ++i) order[i] = i;
        std::stable_sort(order.begin(), order.end(), [&](double a, double b) { return logit(a) > logit(b); });
        order.resize(used);
        double total = 0;
        for (const double each : order) total += std::exp(logit(each));
        row weights;
        for (const double each : order) weights.push_back(std::exp(logit(each)) / total);
        const auto routing = y.begin() + 3 * used;
        CHECK(row(routing, routing + used) == order);
        CHECK(nmse(row(routing + used, routing + 2 * used), weights) <= 1e-10);
        CHECK(nmse(row(routing + 2 * used, y.end()), row(y.begin(), y.begin() + 3)) <= 1e-10);  // The rows are alike.
      }
  }
}

}  // namespace expert_ops

template <back_end BackEnd> void expert_products_conform(bool is_persistent = false) {
  expert_ops::check_conformance(load_fused<BackEnd, expert_ops::side_by_side>, is_persistent);
}

template <back_end BackEnd> void repeated_and_stray_choices_work() {
  expert_ops::check_odd_choices(load_fused<BackEnd, expert_ops::side_by_side>, BackEnd::limits.quantised_model);
}

template <back_end BackEnd> void many_experts_share_a_long_step() {
  expert_ops::check_long_step(load_fused<BackEnd, expert_ops::side_by_side>, BackEnd::limits.quantised_model);
}

template <back_end BackEnd> void busy_experts_repeat_their_bits() {
  expert_ops::check_busy_experts(load_fused<BackEnd, expert_ops::side_by_side>, BackEnd::limits.quantised_model);
}

template <back_end BackEnd> void routing_follows_its_definition() {
  expert_ops::check_routing(load_fused<BackEnd, expert_ops::side_by_side>);
}

}  // namespace tgraph::testing
