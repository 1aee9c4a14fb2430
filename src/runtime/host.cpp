// Compiles all that is marked TGRAPH_PRECOMPILED.
#undef TGRAPH_WITH_RUNTIME
#define TGRAPH_BUILDING_RUNTIME

#include <tgraph/split/split_model.hpp>
#include <tgraph/tgraph.hpp>
