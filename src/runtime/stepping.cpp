// Choosing a model's code, and running its steps.
#include <tgraph/models/catalog.ipp>
#include <tgraph/runtime/scheduler.ipp>
#include <tgraph/sampling/host_sampler.ipp>
