// expect: this op has no body for the CPU
#include <tgraph/tgraph.hpp>

using namespace tgraph;

struct reverse : op {
  static constexpr const char* name = "reverse";
  using signature = tensor(tensor);
  static shape result(const operand& x) { return x.shape; }
};

struct mine : models::decoder {
  static constexpr tensor layer(builder& /*g*/, tensor x) { return function<reverse>{}(x); }
};

model open(const checkpoint& file) { return cpu::load<mine>(file); }
