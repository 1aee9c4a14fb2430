// Compiles all that is marked TGRAPH_PRECOMPILED, as the build defines TGRAPH_BUILDING_RUNTIME for this file.
#include <tgraph/cpu/attention_rows.hpp>
#include <tgraph/cpu/executor.hpp>
#include <tgraph/cpu/products.hpp>
#include <tgraph/plan/binding.hpp>
#include <tgraph/split/split_model.hpp>
#include <tgraph/tgraph.hpp>
