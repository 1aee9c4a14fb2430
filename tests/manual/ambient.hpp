#pragma once

#include <tgraph/io/gguf.hpp>
#include <tgraph/io/open.hpp>
#include <tgraph/models/qwen.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/text/conversation.hpp>
#include <tgraph/tgraph.hpp>

#include <iostream>

using namespace tgraph;  // NOLINT(google-build-using-namespace)

/// The names that the manual's statements use without declaring them.
struct ambient : models::decoder {
  std::string path;
  checkpoint file;
  tgraph::model& model;
  sequence& first;
  sequence& second;
  std::span<const token> prompt, new_prompt, one_token, prompt_ids;
  token next_token;
  int tokens;
  gpu::stream stream;
  std::span<const float> device_floats;
  tensor queries, keys, values, gates, beta;

  static token first_legal(std::span<const candidate> top);
  static constexpr tensor gated_attention(builder& /*g*/, tensor h) { return h; }
  static constexpr tensor delta_net(builder& /*g*/, tensor h) { return h; }
};
