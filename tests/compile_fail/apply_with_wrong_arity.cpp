// expect: apply that takes one float for each operand
#include <tgraph/tgraph.hpp>

using namespace tgraph;

struct blend : pointwise {
  static constexpr const char* name = "blend";
  using signature = tensor(tensor, tensor);
  static float apply(float x) { return x / 2; }
};

struct mine : models::decoder {
  static constexpr tensor layer(builder& /*g*/, tensor x) { return function<blend>{}(x, silu(x)); }
};

model open(const checkpoint& file) { return cpu::load<mine>(file); }
