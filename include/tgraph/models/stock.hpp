#pragma once

#include <tgraph/models/loading/catalog.hpp>

// The precompiled architectures. Link tgraph::models; neither nvcc nor Boost is needed to call them.
namespace tgraph {

/// Those that this build has.
catalog stock_architectures();

/// Loads a checkpoint of any stock architecture. With `draft::mtp` it also loads the head that drafts, which shares
/// the model's token table and output matrix.
model load(const checkpoint& file, const options& options = {});

/// What `load` would run and how much memory it would take, without loading any weights.
plan_report describe(const checkpoint& file, const options& options = {});

}  // namespace tgraph
