// The CPU's executor and arithmetic.
#include <tgraph/cpu/attention.ipp>
#include <tgraph/cpu/executor.ipp>
#include <tgraph/cpu/projection.ipp>
#include <tgraph/formats/supported.ipp>
