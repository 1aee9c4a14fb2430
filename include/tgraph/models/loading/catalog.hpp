#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/io/folder_format.hpp>
#include <tgraph/plan/options.hpp>
#include <tgraph/plan/report.hpp>
#include <tgraph/runtime/model.hpp>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Choosing an architecture and a device when a program runs. Neither nvcc nor Boost is needed to call this.
namespace tgraph {
namespace detail {

struct bound_model;
struct rank_maker;
struct split_graphs;

/// An architecture on one kind of device. What was not compiled is null.
struct entry_points {
  bound_model (*bind)(const checkpoint&, const options&) = nullptr;
  std::unique_ptr<backend> (*start)(bound_model&&, const options&) = nullptr;
  plan_report (*describe)(bound_model&&, const options&) = nullptr;
  rank_maker (*ranks)() = nullptr;
  bool (*is_available)() = nullptr;
  std::string (*obstacle)() = nullptr;  ///< Why a device that is there cannot be used.
};

struct architecture_code {
  entry_points on_cpu{};
  entry_points for_target{};
  entry_points on_gpu{};
  entry_points on_webgpu{};
  split_graphs (*graphs_of_ranks)() = nullptr;
};

}  // namespace detail

/// An architecture with its types erased, from `cpu::compile` or `gpu::compile`.
struct compiled_architecture {
  std::string_view gguf_name;
  std::span<const folder_format> folder_formats;
  detail::architecture_code code;
  detail::architecture_code drafter{};
  bool (*claims)(const checkpoint&) = nullptr;  ///< Null if it takes every file of its name.
};

/// The architectures that a program can load. Of those with a file's name, one that claims it is used, or else the
/// first.
using catalog = std::vector<compiled_architecture>;

/// Loads a checkpoint of any architecture in the catalog. What does not fit the GPU goes to host memory or the CPU.
TGRAPH_COMPILED_ONCE model load(const catalog& known, const checkpoint& file, const options& wanted = {});

/// What `load` would run and how much memory it would take, without loading any weights.
TGRAPH_COMPILED_ONCE plan_report describe(const catalog& known, const checkpoint& file, const options& wanted = {});

}  // namespace tgraph

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/models/loading/catalog.ipp>
#endif
