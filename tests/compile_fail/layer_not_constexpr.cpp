// expect: must be constexpr
#include <tgraph/tgraph.hpp>

using namespace tgraph;

struct mine : models::decoder {
  static tensor layer(builder& /*g*/, tensor x) { return silu(x); }
};

model open(const checkpoint& file) { return cpu::load<mine>(file); }
