// expect: an architecture needs: static constexpr tensor layer(builder&, tensor)
#include <tgraph/tgraph.hpp>

using namespace tgraph;

struct mine : models::decoder {
  static constexpr tensor block(builder& /*g*/, tensor x) { return silu(x); }
};

model open(const checkpoint& file) { return cpu::load<mine>(file); }
