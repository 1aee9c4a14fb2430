// The CPU's executor and arithmetic.
#include <tgraph/cpu/attention/attention.ipp>
#include <tgraph/cpu/attention/sparse.ipp>
#include <tgraph/cpu/executor.ipp>
#include <tgraph/cpu/matmul/projection.ipp>
#include <tgraph/formats/supported.ipp>
