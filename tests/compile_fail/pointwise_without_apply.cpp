// expect: a pointwise op needs a static apply
#include <tgraph/tgraph.hpp>

using namespace tgraph;

struct cube : activation {
  static constexpr const char* name = "cube";
};

struct mine : models::decoder {
  static constexpr tensor layer(builder& /*g*/, tensor x) { return function<cube>{}(x); }
};

model open(const checkpoint& file) { return cpu::load<mine>(file); }
