// expect: the architecture has no tap of this name
#include <tgraph/models/tapped.hpp>
#include <tgraph/ops/embedding.hpp>

using namespace tgraph;

struct plain {
  static constexpr tensor embed(builder& g) { return embedding(g.matrix("table")); }
  static constexpr tensor layer(builder& /*g*/, tensor x) { return tap("inside", x); }
  static constexpr tensor head(builder& /*g*/, tensor x) { return x; }
};

auto prepare = &tapped<plain, "insdie">::prepare;
