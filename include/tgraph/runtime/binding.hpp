#pragma once

#include <tgraph/error.hpp>
#include <tgraph/formats/supported.hpp>
#include <tgraph/ops/experts.hpp>
#include <tgraph/ops/recurrent.hpp>
#include <tgraph/runtime/bound_model.hpp>
#include <tgraph/runtime/options.hpp>
#include <tgraph/runtime/rope_table.hpp>
#include <tgraph/runtime/settings.hpp>

#include <cstring>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tgraph::detail {

inline constexpr int most_context = 1 << 24;
inline constexpr int most_sequences = 4096;
inline constexpr int most_batch = 1 << 16;
inline constexpr int largest_extent = 1 << 24;
inline constexpr int expert_row_multiple = 16;

/// Checks options, and replaces a context or a batch of 0.
inline options resolve(options wanted, const settings& known, int usual_batch) {
  const auto check = [](const char* name, int given, int least, int most) {
    require(given >= least && given <= most, "the option \"", name, "\" is ", given, ", but should be from ", least,
            " to ", most);
  };
  check("context", wanted.context, 0, most_context);
  check("sequences", wanted.sequences, 1, most_sequences);
  check("batch", wanted.batch, 0, most_batch);
  check("threads", wanted.threads, 0, 1024);
  check("snapshots", wanted.snapshots, 1, most_snapshots);
  if (wanted.context == 0)
    wanted.context = lesser(known.has("context_length") ? known.count("context_length") : 4096, 4096);
  if (wanted.batch == 0) wanted.batch = usual_batch;
  if (wanted.context < most_batch) wanted.batch = lesser(wanted.batch, wanted.context * wanted.sequences);
  return wanted;
}

/// Finds each name of the unfused graphs in a file, and runs every op's shape rule. The options are resolved.
class binder {
 public:
  binder(const checkpoint& file, const options& wanted, std::span<const graph_view> graphs)
      : file_(file), cache_type_(wanted.cache_type), snapshots_(wanted.snapshots) {
    const settings known(file);
    model_.info = {.architecture = known.architecture(),
                   .device = {},
                   .lowering = {},
                   .layers = known.layers(),
                   .context = wanted.context,
                   .batch = wanted.batch,
                   .sequences = wanted.sequences};
    bound_value x = bind_section(graphs, first_graph(graphs, embed_section), none, {});
    for (int layer = 0; layer < model_.info.layers; ++layer)
      x = bind_section(graphs, graph_of_layer(graphs, layer), layer, x);
    require(x.buffer != none, "a model's last layer must give a tensor for each token, not the constant ", x.name);
    model_.hidden_buffer = x.buffer;
    x = bind_section(graphs, first_graph(graphs, head_section), none, x);
    require(x.buffer != none && x.buffer != model_.hidden_buffer && model_.buffer_sizes[x.buffer] == x.shape.size() &&
                x.part.layout.is_dense(),
            "a model's head must end in an op that computes its result");
    model_.logits_buffer = x.buffer;
    model_.info.vocabulary = x.shape.size();
    model_.storage.insert(model_.storage.end(), file.storage.begin(), file.storage.end());
  }

  bound_model take() && { return std::move(model_); }

 private:
  static int first_graph(std::span<const graph_view> graphs, section_kind section) {
    int index = 0;
    while (graphs[index].section != section) ++index;
    return index;
  }

  int graph_of_layer(std::span<const graph_view> graphs, int layer) const {
    const int first = first_graph(graphs, layer_section);
    int kinds = 1;
    while (graphs[first + kinds].section == layer_section) ++kinds;
    if (kinds == 1) return first;
    const settings known(file_, layer);
    const operand kind{concatenate(file_.source, ": ", known.full_key("layer_kind")), {}, known.number("layer_kind")};
    return first + kind.whole_number(0, kinds - 1);
  }

  bound_value bind_section(std::span<const graph_view> graphs, int index, int layer, const bound_value& input) {
    const graph_view& graph = graphs[index];
    std::vector<bound_value> values(graph.slots.size());
    for (std::size_t id = 0; id < values.size(); ++id) bind_leaf(graph.slots[id], layer, values[id]);
    if (graph.input != none) values[graph.input] = input;

    std::vector<int> windows(values.size());
    for (const int id : graph.order) {
      try {
        infer(graph, id, values, windows);
      } catch (const error& fault) {
        fail(file_.source, ": ", graph.ops[id].name, " in ",
             layer != none ? concatenate("layer ", layer) : section_name(graph), ": ", fault.what());
      }
    }
    for (std::size_t id = 0; id < values.size(); ++id) {
      const role kept = graph.slots[id].role;
      if (kept != role::cache && kept != role::state) continue;
      require(graph.section != head_section,
              "a model's head runs only for tokens whose logits are wanted, so it cannot keep the cache \"",
              values[id].name, "\"; use a layer");
      kept == role::cache ? place_cache(values[id], windows[id]) : place_state(values[id]);
    }
    model_.sections.push_back({index, graph.section, std::move(values)});
    return model_.sections.back().values[graph.output];
  }

  void bind_leaf(const slot& leaf, int layer, bound_value& value) {
    value.name = leaf.name;
    const settings known(file_, layer == none ? 0 : layer);
    switch (leaf.role) {
      case role::matrix: return bind_matrix(layer, value);
      case role::experts: return bind_experts(layer, value);
      case role::state: value.number = snapshots_; return;
      case role::vector: return bind_vector(find_tensor(layer, value.name), value);
      case role::number: return bind_number(leaf, known, value);
      case role::angles: return bind_angles(rope_table(known, leaf.name), value);
      default: value.shape.rows = 0;
    }
  }

  /// Replaces `name` by the tensor's full name.
  const stored_tensor& find_tensor(int layer, std::string& name) const {
    const std::string own = layer == none ? name : concatenate("blk.", layer, ".", name);
    for (const std::string& full : {concatenate(own, ".weight"), own, concatenate(name, ".weight")}) {
      if (const stored_tensor* found = file_.find_tensor(full)) return check_tensor(name = full, found);
    }
    fail(file_.source, ": the tensor \"", own, ".weight\" is missing");
  }

  const stored_tensor& check_tensor(const std::string& name, const stored_tensor* found) const {
    const stored_tensor& tensor = *found;
    const format_info* format = find_format(tensor.format);
    require(formats::supported::contains(tensor.format), file_.source, ": the tensor \"", name, "\" is in the format ",
            format != nullptr ? format->name : "?",
            ", which is not supported; use a file in Q4_K_M or Q8_0, for example");
    std::int64_t rows = 1;
    for (int axis = 0; axis < 4; ++axis) {
      const std::int64_t extent = tensor.extents[axis];
      require(extent >= 1 && extent <= largest_extent && (rows *= axis > 0 ? extent : 1) <= largest_extent,
              file_.source, ": the tensor \"", name, "\" should have from 1 to ", largest_extent, " rows and columns");
    }
    require(
        tensor.columns() % format->block_values == 0 &&
            std::cmp_equal(tensor.bytes.size(), tensor.columns() / format->block_values * format->block_bytes * rows),
        file_.source, ": the tensor \"", name, "\" has ", tensor.bytes.size(), " bytes, which do not make ", rows,
        " rows of ", tensor.columns(), " values in ", format->name);
    return tensor;
  }

  int add_matrix(const stored_tensor& tensor) {
    const auto is_same = [&](const stored_tensor& other) {
      return other.bytes.data() == tensor.bytes.data() && other.extents == tensor.extents &&
             other.format == tensor.format;
    };
    std::size_t place = 0;
    while (place < model_.matrices.size() && !is_same(model_.matrices[place])) ++place;
    if (place == model_.matrices.size()) model_.matrices.push_back(tensor);
    return static_cast<int>(place);
  }

  static std::string bias_of(const bound_value& matrix) {
    return concatenate(std::string_view(matrix.name).substr(0, matrix.name.rfind(".weight")), ".bias");
  }

  void bind_experts(int layer, bound_value& value) {
    stored_tensor tensor = find_tensor(layer, value.name);
    const std::int64_t count = tensor.extents[2] * tensor.extents[3];
    const std::int64_t rows = tensor.used_rows.count != 0 ? tensor.used_rows.count : tensor.extents[1];
    require(count <= most_experts, file_.source, ": the tensor \"", value.name, "\" has ", count,
            " experts, but at most ", most_experts, " are supported");
    require(tensor.used_rows.first >= 0 && rows > 0 && rows <= tensor.extents[1] - tensor.used_rows.first, file_.source,
            ": the tensor \"", value.name, "\" lacks some of the rows that it is said to use");
    require(file_.find_tensor(bias_of(value)) == nullptr, file_.source, ": the tensor \"", bias_of(value),
            "\" is a bias for experts, which is not supported");
    if (tensor.used_rows.first % expert_row_multiple != 0 || tensor.extents[1] % expert_row_multiple != 0)
      tensor = padded_experts(tensor, rows);
    value.shape = {static_cast<int>(tensor.columns()), static_cast<int>(rows)};
    value.number = static_cast<double>(count);
    value.first_row = static_cast<int>(tensor.used_rows.first);
    value.expert_stride = static_cast<int>(tensor.extents[1]);
    value.matrix = add_matrix(tensor);
  }

  /// A copy in which each expert starts a tile. Zero bytes are zeros in every format.
  stored_tensor padded_experts(const stored_tensor& tensor, std::int64_t rows) {
    const std::int64_t count = tensor.rows() / tensor.extents[1];
    const std::int64_t stride = round_up(rows, expert_row_multiple);
    const auto bytes = std::make_shared<std::vector<byte>>(count * stride * tensor.row_bytes());
    for (std::int64_t expert = 0; expert < count; ++expert)
      std::memcpy(&(*bytes)[expert * stride * tensor.row_bytes()],
                  tensor.row(expert * tensor.extents[1] + tensor.used_rows.first), rows * tensor.row_bytes());
    model_.storage.push_back(bytes);
    return {tensor.format, {tensor.columns(), stride, count, 1}, *bytes};
  }

  void bind_matrix(int layer, bound_value& value) {
    const stored_tensor& tensor = find_tensor(layer, value.name);
    value.shape = {static_cast<int>(tensor.columns()), static_cast<int>(tensor.rows())};
    value.matrix = add_matrix(tensor);
    const std::string bias_name = bias_of(value);
    if (const stored_tensor* found = file_.find_tensor(bias_name)) {
      bound_value bias;
      bind_vector(check_tensor(bias.name = bias_name, found), bias);
      require(bias.shape == shape{value.shape.rows}, file_.source, ": the tensor \"", bias_name, "\" has ",
              bias.shape.size(), " values, but its matrix has ", value.shape.rows, " rows");
      value.offset = bias.offset;
    }
  }

  void bind_vector(const stored_tensor& tensor, bound_value& value) {
    require(tensor.columns() * tensor.rows() <= largest_extent, file_.source, ": the tensor \"", value.name,
            "\" is too large for a vector");
    value.shape = {static_cast<int>(tensor.columns()), static_cast<int>(tensor.rows())};
    value.is_constant = true;
    // One copy of a vector that layers share stays in the device's cache.
    const auto [known, is_new] = vector_offsets_.try_emplace(value.name);
    if (is_new) {
      std::vector<float> floats(value.shape.size());
      formats::decode_row(tensor.format, tensor.bytes.data(), value.shape.size(), floats.data());
      known->second = add_constant(floats.data(), floats.size() * sizeof(float));
    }
    value.offset = known->second;
  }

  void bind_number(const slot& leaf, const settings& known, bound_value& value) {
    const bool is_literal = value.name.empty();
    const bool takes_default = is_literal || (leaf.has_default && !known.has(leaf.name));
    value.number = takes_default ? leaf.default_number : known.number(leaf.name);
    value.name = is_literal ? concatenate(value.number) : known.full_key(leaf.name);
    const auto narrow = static_cast<float>(value.number);
    require(is_literal || __builtin_isfinite(narrow), file_.source, ": the setting \"", value.name, "\" is ",
            value.number, ", which is too large for a float");
    value.offset = add_constant(&narrow, sizeof narrow);
    value.is_constant = true;
  }

  void bind_angles(rope_table table, bound_value& value) {
    value.shape = {table.dimensions, table.sectioned_pairs()};
    value.angles = {nullptr, nullptr, table.dimensions, table.magnitude, {}};
    std::memcpy(value.angles.sections, table.sections, sizeof table.sections);
    // Layers mostly agree, and one copy stays in the device's cache.
    if (table.turns != last_table_.turns || table.stretch != last_table_.stretch) {
      const std::size_t bytes = table.turns.size() * sizeof(double);
      last_table_offset_ = add_constant(table.turns.data(), bytes);
      model_.constants.resize(last_table_offset_ + 2 * bytes);
      std::memcpy(&model_.constants[last_table_offset_ + bytes], table.stretch.data(), bytes);
      last_table_ = std::move(table);
    }
    value.offset = last_table_offset_;
  }

  /// Constants are aligned and padded for 16-byte loads.
  std::size_t add_constant(const void* data, std::size_t bytes) {
    const std::size_t offset = model_.constants.size();
    model_.constants.resize(offset + round_up(bytes, 16));
    std::memcpy(&model_.constants[offset], data, bytes);
    return offset;
  }

  void infer(const graph_view& graph, int id, std::vector<bound_value>& values, std::vector<int>& windows) {
    const node& current = graph.nodes[id];
    const op_facts& facts = graph.ops[id];
    const operand* operands[most_operands];
    bool is_constant = facts.is_pointwise;
    for (int i = 0; i < current.inputs.size; ++i) {
      operands[i] = &values[current.inputs[i]];
      is_constant = is_constant && operands[i]->is_constant;
    }
    shape results[most_results];
    facts.result(operands, results);
    for (const int input : current.inputs)
      if (graph.slots[input].role == role::state) size_state(values[input], facts.keeps(operands));
    const bound_value& first = values[current.inputs[0]];
    if (facts.indexes_by_token) {
      model_.token_limit = lesser(model_.token_limit, first.shape.rows);
      model_.info.embedding_size = ++token_lookups_ == 1 ? first.shape.columns : 0;
    }

    const int window = facts.window_operand == none ? 0 : static_cast<int>(operands[facts.window_operand]->number);
    for (const int input : current.inputs)
      if (!current.outputs.contains(input))
        windows[input] = greater(windows[input], window > 0 ? window : most_context);

    for (int i = 0; i < current.outputs.size; ++i) {
      bound_value& output = values[current.outputs[i]];
      if (facts.reinterprets) {
        output = first;
        if (facts.select != nullptr) select(output, facts.select(operands));
      } else if (graph.slots[current.outputs[i]].role == role::activation) {
        output.name = concatenate("the result of ", facts.name, " on line ", current.line);
        for (const int input : current.inputs)  // A matrix with too many rows is noticed only by a later op.
          if (values[input].matrix != none) output.name += concatenate(" (from ", values[input].name, ")");
        output.is_constant = is_constant;
        output.buffer = static_cast<int>(model_.buffer_sizes.size());
        model_.buffer_sizes.push_back(results[i].size());
      }
      output.shape = results[i];
    }
  }

  static void size_state(bound_value& value, state_size needed) {
    require(value.state.size == 0 || value.state == needed, "the state \"", value.name, "\" already holds ",
            value.state.size, " values for each of ", value.state.slots, " tokens, not ", needed.size, " for each of ",
            needed.slots);
    value.state = needed;
  }

  static void select(bound_value& value, const selection& part) {
    require(value.part.layout.is_dense(), value.name, " is already a strided view; copy it first");
    value.part = {value.part.offset + part.offset, part.layout};
  }

  void place_cache(bound_value& value, int window) {
    const int ring_pages = divide_up(window + model_.info.batch, page_positions);
    const bool is_ring = ring_pages < model_.pages_each();
    if (is_ring) model_.rewind_limit = lesser(model_.rewind_limit, ring_pages * page_positions - window);
    const auto [head_size, heads] = value.shape;
    const int cell_bytes = cache_type_ == cache_type::f16 ? round_up(head_size, 16) * 2
                                                          : divide_up(head_size, 32) * formats::q8_0::block_bytes;
    value.cache = {nullptr, heads, head_size, tile_positions * cell_bytes, is_ring ? ring_pages : 0, cache_type_};
    value.offset = model_.cache_bytes;
    const std::size_t pages = std::size_t{1} * model_.info.sequences * (is_ring ? ring_pages : model_.pages_each());
    const std::size_t page_bytes = std::size_t{1} * heads * (page_positions / tile_positions) * value.cache.tile_bytes;
    model_.caches.push_back({value.offset, page_bytes, value.cache.ring_pages});
    model_.cache_bytes += round_up(pages * page_bytes, 256);
  }

  void place_state(bound_value& value) {
    const std::size_t bytes = sizeof(float) * value.state.size * value.state.slots;
    model_.rewind_limit = lesser(model_.rewind_limit, snapshots_ - 1);
    value.offset = model_.cache_bytes;
    model_.caches.push_back({value.offset, bytes, 1});
    model_.cache_bytes += round_up(bytes * model_.info.sequences, 256);
  }

  const checkpoint& file_;
  cache_type cache_type_;
  int snapshots_;
  bound_model model_;
  std::map<std::string, std::size_t> vector_offsets_;
  int token_lookups_ = 0;
  rope_table last_table_;
  std::size_t last_table_offset_ = 0;
};

}  // namespace tgraph::detail
