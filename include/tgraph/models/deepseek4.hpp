#pragma once

#include <tgraph/models/deepseek4_files.hpp>
#include <tgraph/models/mixture.hpp>
#include <tgraph/models/stock_decoder.hpp>
#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/hyper_connections.hpp>
#include <tgraph/ops/sparse_attention.hpp>
#include <tgraph/ops/views.hpp>

namespace tgraph::models {

/// DeepSeek-V4. Several streams run through the layers. All heads attend to one row for each recent token, and to one
/// entry for each earlier block of tokens.
struct deepseek4 : deepseek4_files {
  struct root_softplus : activation {
    static constexpr const char* name = "root_softplus";
    static TGRAPH_HOST_DEVICE float apply(float x) { return sqrtf(ops::softplus::apply(x)); }
  };

  struct limited_swiglu : gated_unit {
    static constexpr const char* name = "limited_swiglu";
    using signature = tensor(tensor gate, tensor up, number limit);

    static TGRAPH_HOST_DEVICE float apply(float gate, float up, float limit) {
      return ops::silu::apply(gate > limit ? limit : gate) * (up > limit ? limit : up < -limit ? -limit : up);
    }
  };

  /// As an embedding's matrix, rows this short would be mostly padding.
  struct experts_of_token : ops::gather_rows, detail::indexes_by_token {};

  /// A router's weights for experts that it did not choose itself.
  struct weigh_chosen : rowwise {
    static constexpr const char* name = "weigh_chosen";
    using signature = tensor(tensor scores, tensor chosen, number scale);

    static shape result(const operand& /*scores*/, const operand& chosen, const operand& /*scale*/) {
      return chosen.shape;
    }

    static TGRAPH_HOST_DEVICE void compute(auto& y, auto scores, auto chosen, auto scale) {
      const auto score = [&](int rank) {
        return scores(0, static_cast<int>(fminf(fmaxf(chosen(0, rank), 0), scores.columns - 1.0F)));
      };
      const float factor = scale(0, 0) / (y.sum(y.columns, score) + 1e-20F);
      y.fill([&](int rank) { return score(rank) * factor; });
    }
  };

  struct connection {
    const char* fn;
    const char* scale;
    const char* base;
  };

  struct compressor {
    const char* kv;
    const char* gate;
    const char* ape;
    const char* norm;
    const char* entries;
  };

  /// Gives a function that calls `read_streams` or `stream_mixes`.
  static constexpr auto with_gates(builder& g, tensor x, const connection& own) {
    const auto pieces = heads(x, g.number("piece_length"));
    return
        [&g, own, streams = heads(x, g.number("embedding_length")),
         products = stacked_matmul(g.experts(own.fn), pieces), squares = mean_square(pieces)](auto end, auto... more) {
          return end(streams, products, squares, g.vector(own.scale), g.vector(own.base),
                     g.number("attention.layer_norm_rms_epsilon"), g.number("hyper_connection.epsilon"), more...);
        };
  }

  static constexpr tensor around(builder& g, tensor x, const connection& own, std::invocable<tensor> auto branch) {
    const auto gated = with_gates(g, x, own);
    const auto mixes = gated(stream_mixes, g.number("hyper_connection.sinkhorn_iterations"));
    return merge(write_streams(heads(x, g.number("embedding_length")), mixes, branch(gated(read_streams))));
  }

  static constexpr tensor embed(builder& g) {
    return merge(copy(repeat_row(embedding(g.matrix("token_embd")), g.number("hyper_connection.count"))));
  }

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    return through(g, x, kind >= attention_kinds,
                   [&](tensor h) { return attend(g, h, kind % attention_kinds, g.cache("rows")); });
  }

  static constexpr tensor through(builder& g, tensor x, bool is_hashed, std::invocable<tensor> auto attention) {
    x = around(g, x, {"hc_attn_fn", "hc_attn_scale", "hc_attn_base"},
               [&](tensor h) { return attention(norm(g, h, "attn_norm")); });
    return around(g, x, {"hc_ffn_fn", "hc_ffn_scale", "hc_ffn_base"},
                  [&](tensor h) { return consult_experts(g, norm(g, h, "ffn_norm"), is_hashed); });
  }

  static constexpr tensor head(builder& g, tensor x) {
    return decoder::head(g, with_gates(g, x, {"output_hc_fn", "output_hc_scale", "output_hc_base"})(read_streams));
  }

  /// A prediction head takes all the streams.
  static constexpr tensor hidden(builder& /*g*/, tensor x) { return x * 1.0; }
  static constexpr bool has_streams = true;
  static constexpr std::array<int, 1> prediction_kinds{window_kind};

  /// A drafter takes their mean.
  static constexpr tensor tapped_result(builder& g, tensor x) {
    return weighted_sum(g.vector("stream_shares"), heads(x, g.number("embedding_length")));
  }

  static constexpr kept_rows keep_token(builder& g, tensor h, cache recent) {
    return keep_rows(recent, trailing_rope(norm(g, g.matrix("attn_kv") * h, "attn_kv_a_norm"), g.angles()));
  }

  static constexpr tensor attend(builder& g, tensor h, int kind, cache recent, attended_blocks blocks = {}) {
    const auto latent = norm(g, g.matrix("attn_q_a") * h, "attn_q_a_norm");
    const auto queries = trailing_rope(norm(g, project_heads(g, "attn_q_b", latent), "attn_q_norm"), g.angles());
    const auto rows = keep_token(g, h, recent);

    if (kind != window_kind) {
      const auto entries = compress(
          g, h,
          {"attn_compressor_kv", "attn_compressor_gate", "attn_compressor_ape", "attn_compressor_norm", "entries"});
      blocks = {{entries, entries}, g.number("attention.compress_ratios")};
    }
    if (kind == indexed_kind) blocks.list = index(g, h, latent);

    const auto attended =
        sparse_attention(queries, {rows, rows}, blocks,
                         {.window = g.number("attention.sliding_window"), .sinks = g.vector("attn_sinks")});
    const auto groups = heads(merge(trailing_rope_back(attended, g.angles())), g.number("group_length"));
    return g.matrix("attn_output_b") * merge(stacked_matmul(g.experts("attn_output_a"), groups));
  }

  static constexpr kept_rows compress(builder& g, tensor h, const compressor& own) {
    const auto ratio = g.number("attention.compress_ratios");
    const auto pooled = pool_block(g.matrix(own.kv) * h, ratio, g.state(own.kv),
                                   {g.matrix(own.gate) * h, g.vector(own.ape), g.number("blocks_overlap")});
    return keep_rows(g.cache(own.entries), block_rope<ops::trailing_rope>(norm(g, pooled, own.norm), g.angles(), ratio),
                     ratio);
  }

  static constexpr tensor index(builder& g, tensor h, tensor latent) {
    const auto queries = heads(g.matrix("indexer.attn_q_b") * latent, g.number("attention.indexer.key_length"));
    const auto keys = compress(g, h,
                               {"indexer_compressor_kv", "indexer_compressor_gate", "indexer_compressor_ape",
                                "indexer_compressor_norm", "indexer keys"});
    return best_blocks(trailing_rope(queries, g.angles()), keys, g.number("attention.indexer.top_k"),
                       g.matrix("indexer.proj") * h);
  }

  static constexpr tensor consult_experts(builder& g, tensor h, bool is_hashed) {
    const auto [chosen, weights] =
        choose_experts(g, function<root_softplus>{}(g.matrix("ffn_gate_inp") * h), is_hashed);
    constexpr function<limited_swiglu> unit;
    const auto shared =
        unit(g.matrix("ffn_gate_shexp") * h, g.matrix("ffn_up_shexp") * h, g.number("swiglu_clamp_shexp"));
    const auto inner = unit(expert_matmul(g.experts("ffn_gate_exps"), chosen, h),
                            expert_matmul(g.experts("ffn_up_exps"), chosen, h), g.number("swiglu_clamp_exp"));
    return g.matrix("ffn_down_shexp") * shared +
           weighted_sum(weights, expert_matmul(g.experts("ffn_down_exps"), chosen, inner));
  }

  static constexpr std::array<tensor, 2> choose_experts(builder& g, tensor scores, bool is_hashed) {
    const auto scale = g.number("expert_weights_scale", 1);
    if (!is_hashed)
      return route(scores, g.number("expert_used_count"),
                   {.bias = g.vector("exp_probs_b.bias"), .normalises = g.literal(1), .scale = scale});
    const auto chosen = function<experts_of_token>{}(g.vector("ffn_gate_tid2eid"), token_id(g));
    return {chosen, function<weigh_chosen>{}(scores, chosen, scale)};
  }

  /// Heads go by whole groups. Every rank has the caches, the compressors, the indexer and the output.
  static constexpr const char* groups = "attention.output_group_count";

  // clang-format off
  static constexpr auto tensor_parallel = extend(mixture_policy, {
      {"output",        split::mirrored},
      {"attn_q_b",      split::rows,     groups},
      {"attn_sinks",    split::columns,  groups},
      {"attn_output_a", split::matrices, groups},
      {"attn_output_b", split::columns,  groups},
  });
  // clang-format on
};

}  // namespace tgraph::models
