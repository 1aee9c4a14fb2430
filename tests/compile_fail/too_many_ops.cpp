// expect: too many ops
#include <tgraph/tgraph.hpp>

using namespace tgraph;

struct mine : models::decoder {
  static constexpr tensor layer(builder& /*g*/, tensor x) {
    for (int i = 0; i < 300; ++i) x = silu(x);
    return x;
  }
};

model open(const checkpoint& file) { return cpu::load<mine>(file); }
