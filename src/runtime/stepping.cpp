// Choosing a model's code, and running its steps.
#include <tgraph/cache/saved_sequence.ipp>
#include <tgraph/models/loading/catalog.ipp>
#include <tgraph/runtime/feeder.ipp>
#include <tgraph/runtime/requests/scheduler.ipp>
#include <tgraph/sampling/host_sampler.ipp>
