// The conversions before a matmul on 8-bit tensor cores, which are the same for every model.
#include <tgraph/cuda/matmul/integer/convert.cuh>

namespace tgraph::gpu::detail {

template void convert_operands<>(const projection_core&, const integer_matmul&, const launcher&);

}  // namespace tgraph::gpu::detail
