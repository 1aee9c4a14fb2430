#pragma once

#include <tgraph/models/stock.hpp>
#include <tgraph/plan/bound_model.hpp>

// Each architecture has a file for each back end, so that builds run in parallel and this table needs no nvcc.
namespace tgraph::detail {

struct entry_points {
  bound_model (*bind)(const checkpoint&, const options&);
  model (*load)(bound_model&&, const options&);
  plan_report (*describe)(bound_model&&, const options&);
};

template <class Architecture> entry_points cpu_entry_points();
template <class Architecture> entry_points gpu_entry_points();

struct split_entry_points {
  model (*load)(const checkpoint&, const options&);
  plan_report (*describe)(const checkpoint&, const options&);
};

template <class Architecture> split_entry_points cpu_split_entry_points();
template <class Architecture> split_entry_points gpu_split_entry_points();

}  // namespace tgraph::detail
