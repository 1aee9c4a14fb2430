#pragma once

#include <tgraph/formats/adapter_tensors.hpp>
#include <tgraph/formats/settings.hpp>
#include <tgraph/graph/split_policy.hpp>
#include <tgraph/plan/bound_model.hpp>
#include <tgraph/split/boundaries.hpp>
#include <tgraph/split/split_tensor.hpp>

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <vector>

namespace tgraph::detail {

/// How one tensor is cut.
struct tensor_cut {
  int axis;
  std::int64_t segments;
  boundaries parts;
  bool is_matrix;

  bool is_empty(int rank) const { return parts.bounds[rank] == parts.bounds[rank + 1]; }

  /// No kernel has to know of empty slices: such a rank gets the first legal one, and makes zeros of it.
  std::int64_t first(int rank) const { return is_empty(rank) ? 0 : parts.bounds[rank]; }
  std::int64_t count(int rank) const { return is_empty(rank) ? parts.least : parts.bounds[rank + 1] - first(rank); }

  /// An amount that the whole has, for so many parts.
  std::int64_t scaled(std::int64_t amount, std::int64_t count) const { return amount * count / parts.bounds.back(); }
};

/// Applies a policy to a file, and gives each rank a file of its own slices.
class slicing {
 public:
  /// `whole` is the file bound to `graphs` without a split, so every tensor has been checked.
  slicing(const checkpoint& file, const bound_model& whole, std::span<const graph_view> graphs,
          std::span<const placement> policy, std::span<const double> shares)
      : file_(file), ranks_(std::ssize(shares)) {
    std::map<std::pair<int, std::string_view>, cutter> cutters;   // By kind of layer.
    std::map<std::pair<int, std::string_view>, boundaries> made;  // By layer.
    const auto cut_groups = [&](const groups& found, int kind, int layer) {
      for (const auto& [along, own] : found) {
        const auto owners = own.owner == none ? made.end() : made.find({own.owner, along});
        if (own.members.empty()) continue;
        cutter& knife = cutters.try_emplace({kind, along}, shares).first->second;
        made[{layer, along}] =
            cut_group(own.members, settings(file, layer), knife, owners != made.end() ? &owners->second : nullptr);
      }
    };
    groups outside;
    int layer = 0;
    for (const bound_section& section : whole.sections) {
      groups inside;
      collect(graphs[section.graph], section, policy, section.kind == layer_section ? inside : outside);
      if (section.kind == layer_section) cut_groups(inside, section.graph, layer++);
    }
    cut_groups(outside, none, 0);
  }

  /// Without `copies`, slices that are not one run of the file have the right sizes but not the right bytes.
  checkpoint for_rank(int rank, bool copies) const {
    checkpoint own = file_;
    std::map<const byte*, stored_tensor> packed;
    for (const auto& [name, cut] : cuts_) {
      stored_tensor& tensor = own.tensors.at(name);
      if (tensor.used_rows.count == 0) {
        tensor = slice(own, tensor, cut, rank, copies);
      } else {  // Parts of one tensor go on sharing it.
        const auto [first, count] = tensor.used_rows;
        const auto [known, is_new] = packed.try_emplace(tensor.bytes.data());
        if (is_new) known->second = slice(own, tensor, cut, rank, copies);
        tensor = known->second;
        if (cut.axis == 1) tensor.used_rows = {cut.scaled(first, cut.count(rank)), cut.scaled(count, cut.count(rank))};
      }
      if (cut.is_matrix) slice_bias(own, bias_name_of(name), cut, rank, copies);
      // An adapter's update is linear, so the half that has the matrix's axis is cut as that is.
      if (const auto half = own.tensors.find(name + (cut.axis == 0 ? lora_a_ending : lora_b_ending));
          half != own.tensors.end())
        half->second = slice(own, half->second, cut, rank, copies);
    }
    return own;
  }

  std::vector<slice_report> describe(int rank) const {
    std::vector<slice_report> slices;
    for (const auto& [name, cut] : cuts_) {
      const stored_tensor& tensor = *file_.find_tensor(name);
      const std::int64_t each = tensor.extents[cut.axis] / cut.segments;
      const std::int64_t first = cut.scaled(each, cut.parts.bounds[rank]);
      slices.push_back({name, cut.axis == 0, first, cut.scaled(each, cut.parts.bounds[rank + 1]) - first, each,
                        cut.segments, cut.axis == 2});
    }
    return slices;
  }

 private:
  struct member {
    std::string name;
    const placement* row;
    bool is_matrix;
  };

  struct group {
    std::vector<member> members;
    int owner = none;  ///< An earlier layer whose cache they use, so that they must be cut as its weights are.
  };
  using groups = std::map<std::string_view, group>;

  static void collect(const graph_view& graph, const bound_section& section, std::span<const placement> policy,
                      groups& found) {
    for (std::size_t id = 0; id < graph.slots.size(); ++id) {
      const slot& leaf = graph.slots[id];
      const bool is_matrix = leaf.role == role::matrix || leaf.role == role::experts;
      const placement* row = nullptr;
      for (const placement& each : policy) row = each.name == leaf.name ? &each : row;
      if (row == nullptr || row->how == split::mirrored) continue;
      if (leaf.role == role::cache) found[row->along].owner = section.values[id].owner;
      if (is_matrix || leaf.role == role::vector)
        found[row->along].members.push_back({section.values[id].name, row, is_matrix});
    }
  }

  boundaries cut_group(const std::vector<member>& members, const settings& known, cutter& knife,
                       const boundaries* given) {
    const std::string_view along = members[0].row->along;
    const bool is_counted = known.has(along);
    std::int64_t parts = is_counted ? known.count(along) : 0;
    if (is_counted) {
      const bool follows = given != nullptr && given->bounds.back() % parts == 0;
      const std::int64_t copies = follows ? given->bounds.back() / parts : copies_for_ranks(members, known, parts);
      for (const member& each : members)
        if (copies > 1 && !each.row->copied_for.empty()) copy_parts(each.name, parts, copies);
      parts *= copies;
    }
    std::vector<tensor_cut> cuts;
    std::vector<linked_extent> extents;
    for (const auto& [name, row, is_matrix] : members) {
      const stored_tensor& tensor = *file_.find_tensor(name);
      require(row->how == split::rows || row->how == split::columns || row->how == split::matrices, "the weight \"",
              name, "\" can be split only by rows, by columns or by matrices");
      const int axis = row->how == split::columns ? 0 : row->how == split::rows ? 1 : 2;
      std::int64_t segments = row->segments.empty() ? 1 : known.count(row->segments);
      if (axis == 1 && tensor.used_rows.count != 0) segments *= tensor.extents[1] / tensor.used_rows.count;
      require(tensor.extents[axis] % (segments * (is_counted ? parts : 1)) == 0, file_.source, ": the ",
              tensor.extents[axis],
              axis == 0   ? " columns"
              : axis == 1 ? " rows"
                          : " matrices",
              " of the tensor \"", name, "\" cannot be split along \"", along, "\"");
      if (!is_counted) parts = std::gcd(parts, tensor.extents[axis] / segments);
      cuts.push_back({axis, segments, {}, is_matrix});
      extents.push_back({tensor.extents[axis] / segments, axis == 0 ? find_format(tensor.format)->block_values : 1});
    }
    for (linked_extent& each : extents) each.each_part /= parts;
    boundaries bounds = given != nullptr && given->bounds.back() == parts ? *given : knife.cut(parts, extents);
    for (std::size_t i = 0; i < members.size(); ++i) {
      cuts[i].parts = bounds;
      const auto known_cut = cuts_.try_emplace(members[i].name, cuts[i]).first;
      require(known_cut->second.parts.bounds == bounds.bounds, file_.source, ": layers share the tensor \"",
              members[i].name, "\", but would cut it at different places");
    }
    return bounds;
  }

  /// The fewest that give each rank a part, or else the most that cut no block.
  std::int64_t copies_for_ranks(const std::vector<member>& members, const settings& known, std::int64_t parts) const {
    std::int64_t most = 0;
    for (const member& each : members)
      if (!each.row->copied_for.empty() && known.has(each.row->copied_for))
        most = known.count(each.row->copied_for) / parts;
    if (most == 0) return 1;
    for (const member& each : members)
      if (const stored_tensor& tensor = *file_.find_tensor(each.name); each.row->how == split::columns)
        most = std::gcd(most,
                        greater<std::int64_t>(1, tensor.columns() / parts / find_format(tensor.format)->block_values));
    std::int64_t copies = 1;
    while (copies < most && (parts * copies < ranks_ || most % copies != 0)) ++copies;
    return copies;
  }

  /// Repeats each part of a matrix's rows in place, with its bias and its adapters.
  void copy_parts(const std::string& matrix, std::int64_t parts, std::int64_t copies) {
    for (const std::string& name : {matrix, bias_name_of(matrix), matrix + lora_b_ending}) {
      const stored_tensor* found = file_.find_tensor(name);
      if (found == nullptr) continue;
      auto extents = found->extents;
      std::int64_t& rows = extents[name.ends_with(".bias") ? 0 : 1];
      require(rows % parts == 0 && found->bytes.size() % parts == 0, file_.source, ": the tensor \"", name,
              "\" does not have ", parts, " equal parts");
      rows *= copies;
      const std::size_t each = found->bytes.size() / parts;
      std::vector<byte> bytes;
      for (std::int64_t part = 0; part < parts * copies; ++part)
        std::ranges::copy(found->bytes.subspan(part / copies * each, each), std::back_inserter(bytes));
      file_.add_tensor(name, found->format, extents, std::move(bytes));
    }
  }

  static stored_tensor slice(checkpoint& owner, stored_tensor tensor, const tensor_cut& cut, int rank, bool copies) {
    const std::int64_t extent = tensor.extents[cut.axis];
    std::int64_t lines = 1;
    for (const std::int64_t later : std::span(tensor.extents).subspan(cut.axis + 1)) lines *= later;
    const std::int64_t runs = cut.count(rank) == cut.parts.bounds.back() ? 1 : lines * cut.segments;
    const auto offset = [&, run_bytes = std::ssize(tensor.bytes) / runs](std::int64_t parts) {
      return static_cast<std::size_t>(cut.scaled(run_bytes, parts));
    };
    const split_tensor pieces{
        static_cast<std::size_t>(runs),
        {0, offset(cut.first(rank)), offset(cut.first(rank) + cut.count(rank)), offset(cut.parts.bounds.back())}};
    const bool is_zero = cut.is_empty(rank) && cut.is_matrix && cut.axis == 0;
    if (copies && (runs > 1 || is_zero)) {
      const auto bytes = std::make_shared<std::vector<byte>>(pieces.bytes_of(1));
      const std::span<byte> only_own[] = {{}, *bytes, {}};
      if (!is_zero) pieces.write(only_own, 0, tensor.bytes);
      owner.storage.push_back(bytes);
      tensor.bytes = *bytes;
    } else {
      tensor.bytes = tensor.bytes.subspan(pieces.bounds[1], pieces.bytes_of(1));
    }
    tensor.extents[cut.axis] = cut.scaled(extent, cut.count(rank));
    if (cut.axis == 1 && lines * cut.segments == 1)
      tensor.share = {cut.is_empty(rank) ? extent : cut.scaled(extent, cut.first(rank)), extent};
    return tensor;
  }

  /// A bias goes with its rows. That of a partial sum counts once.
  static void slice_bias(checkpoint& own, const std::string& name, tensor_cut cut, int rank, bool copies) {
    const auto found = own.tensors.find(name);
    if (found == own.tensors.end()) return;
    if (cut.axis > 0) {
      require(find_format(found->second.format)->block_values == 1, own.source, ": the bias \"", name,
              "\" is quantised, and so cannot be split");
      found->second =
          slice(own, found->second, {cut.axis - 1, cut.segments, std::move(cut.parts), false}, rank, copies);
    } else if (rank != 0) {
      own.tensors.erase(found);
    }
  }

  checkpoint file_;
  std::int64_t ranks_;
  std::map<std::string, tensor_cut> cuts_;
};

}  // namespace tgraph::detail
