#include "support/cases/arrays.hpp"

#include <memory>

using namespace tgraph::testing;

namespace {

struct host {
  tgraph::arrays::on_host where;
  std::vector<std::shared_ptr<void>> owned;

  template <class T> T* put(const T* values, std::size_t count) {
    const auto copy = std::make_shared<std::vector<T>>(values, values + count);
    owned.push_back(copy);
    return copy->data();
  }
  template <class T> std::vector<T> get(view<T> x) const { return {x.data, x.data + x.extents.product()}; }
};

}  // namespace

TEST_CASE("rope on arrays conforms") { rope_conforms<host>(); }
TEST_CASE("scale and dequantize conform") { scale_and_dequantize_conform<host>(); }
TEST_CASE("attention on arrays conforms") { attention_conforms<host>(); }
TEST_CASE("rope takes strided views and leaves the tail") { rope_takes_strided_views<host>(); }
TEST_CASE("copies follow any strides") { copies_follow_any_strides<host>(); }
TEST_CASE("ops on arrays match worked examples") { array_ops_match_worked_examples<host>(); }
