#pragma once

#include <tgraph/models/qwen4exp_files.hpp>
#include <tgraph/ops/pass_on.hpp>
#include <tgraph/ops/sparse_attention.hpp>

namespace tgraph::models {

/// Qwen4exp: Qwen3.5's mixers and experts between several streams, with sparse attention and n-gram embeddings.
struct qwen4exp : qwen4exp_files {
  using turn = ops::rope<rope_mode::interleaved>;

  /// Row `i` is `value`, gated by how alike the rows `i` of `keys` and `queries` are.
  struct gate_by_likeness : rowwise, detail::reads_own_rows {
    static constexpr const char* name = "gate_by_likeness";
    using signature = tensor(tensor keys, tensor queries, tensor value);

    static shape result(const operand& keys, const operand& queries, const operand& value) {
      require(keys.shape == queries.shape && value.shape == shape{keys.shape.columns}, keys.name, " and ", value.name,
              " do not match the streams");
      return keys.shape;
    }

    static TGRAPH_HOST_DEVICE void compute(auto& y, auto keys, auto queries, auto value) {
      const float likeness = y.sum(y.columns, [&](int i) { return keys(y.row, i) * queries(y.row, i); }) /
                             sqrtf(static_cast<float>(y.columns));
      const float gate =
          ops::sigmoid::apply(likeness == 0 ? 0 : copysignf(sqrtf(fmaxf(fabsf(likeness), 1e-6F)), likeness));
      y.fill([&](int i) { return gate * value(0, i); });
    }
  };

  struct connection {
    const char* norm;
    const char* down;
    const char* up;
    const char* inject = nullptr;
  };

  static constexpr tensor around(builder& g, tensor x, const connection& own, std::invocable<tensor> auto branch) {
    const auto normed = merge(norm_each(g, x, own.norm));
    const auto gates = heads(sigmoid(g.matrix(own.inject) * normed * g.number("stream_share")) * 2.0, g.literal(1));
    const auto y = repeat_row(branch(read(g, normed, own)), g.number("hyper_connection.count"));
    return merge(streams_of(g, x) + repeat(gates, g.number("embedding_length")) * y);
  }

  static constexpr tensor embed(builder& g) {
    pass_on("n-grams", fed_vector(g.number("ngram_length")));
    return merge(copy(repeat_row(embedding(g.matrix("token_embd")), g.number("hyper_connection.count"))));
  }

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    if (kind == ngram_kind) x = add_ngrams(g, x, g.passed_on("n-grams"));
    x = around(g, x, {"hc_attn_norm", "hc_attn_down", "hc_attn_up", "hc_attn_inject"}, [&](tensor h) {
      return kind == attention_kind ? attend(g, h) : qwen35moe::delta_net<ops::sigmoid>(g, h);
    });
    return around(g, x, {"hc_ffn_norm", "hc_ffn_down", "hc_ffn_up", "hc_ffn_inject"},
                  [&](tensor h) { return qwen35moe::shared_expert(g, h) + qwen3moe::consult_experts(g, h); });
  }

  static constexpr tensor head(builder& g, tensor x) {
    const connection own{"output_hc_norm", "output_hc_down", "output_hc_up"};
    return g.matrix("output") * read(g, merge(norm_each(g, x, own.norm)), own);
  }

  /// A prediction head takes all the streams.
  static constexpr tensor hidden(builder& /*g*/, tensor x) { return x * 1.0; }
  static constexpr bool has_streams = true;
  static constexpr std::array<int, 1> prediction_kinds{attention_kind};

  static constexpr tensor streams_of(builder& g, tensor x) { return heads(x, g.number("embedding_length")); }

  static constexpr tensor norm_each(builder& g, tensor x, const char* gains) {
    return norm(g, streams_of(g, x), "unit_gains") * g.vector(gains);
  }

  static constexpr tensor read(builder& g, tensor normed, const connection& own) {
    const auto gates = sigmoid(g.matrix(own.up) * silu(g.matrix(own.down) * normed * g.number("stream_share")));
    return weighted_sum(g.vector("stream_shares"), streams_of(g, gates * normed));
  }

  static constexpr tensor attend(builder& g, tensor h) {
    const auto turned = [&](const char* weights, const char* gain) {
      return function<turn>{}(norm(g, project_heads(g, weights, h), gain), g.angles());
    };
    const keys_and_values rows{keep_rows(g.cache("keys"), turned("attn_k", "attn_k_norm")),
                               keep_rows(g.cache("values"), project_heads(g, "attn_v", h))};
    const auto attended = sparse_attention(turned("attn_q", "attn_q_norm"), rows,
                                           {rows, g.number("attention.compress_ratios"), index(g, h)},
                                           {.scale = g.number("attention.scale", 0)});
    return g.matrix("attn_output") * (merge(attended) * sigmoid(g.matrix("attn_q_gate") * h));
  }

  static constexpr tensor index(builder& g, tensor h) {
    const auto ratio = g.number("attention.compress_ratios");
    const auto mean = pool_block(g.matrix("indexer.k_proj") * h, ratio, g.state("indexer.k_proj"));
    const auto keys =
        keep_rows(g.cache("indexer keys"), block_rope<turn>(norm(g, mean, "indexer.k_norm"), g.angles(), ratio), ratio);
    const auto queries = heads(g.matrix("indexer.q_proj") * h, g.number("attention.indexer.key_length"));
    return best_blocks(function<turn>{}(norm(g, queries, "indexer.q_norm"), g.angles()), keys,
                       g.number("listed_blocks"));
  }

  static constexpr tensor add_ngrams(builder& g, tensor x, tensor ngrams) {
    const auto gated =
        merge(function<gate_by_likeness>{}(norm_each(g, g.matrix("ple_key") * ngrams, "ple_norm_key"),
                                           norm_each(g, x, "ple_norm_query"), g.matrix("ple_value") * ngrams));
    return x + gated +
           silu(convolve(merge(norm_each(g, gated, "ple_norm_conv")), g.vector("ple_conv1d"), g.state("ple_conv1d")));
  }

  /// Every rank has the connections, the indexer and the n-grams' weights, with their caches and states.
  static constexpr auto tensor_parallel = qwen35moe::tensor_parallel;
};

}  // namespace tgraph::models
