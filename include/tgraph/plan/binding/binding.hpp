#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/settings.hpp>
#include <tgraph/ops/recurrent.hpp>
#include <tgraph/plan/binding/earlier_values.hpp>
#include <tgraph/plan/binding/embeddings.hpp>
#include <tgraph/plan/binding/fingerprint.hpp>
#include <tgraph/plan/binding/resolved_options.hpp>
#include <tgraph/plan/binding/unused_settings.hpp>
#include <tgraph/plan/binding/unused_tensors.hpp>
#include <tgraph/plan/binding/weight_finder.hpp>
#include <tgraph/plan/preparation.hpp>

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// The part of a split model that a rank has.
struct rank_scope {
  int rank = 0;
  int first_layer = 0;
  int end_layer = none;    ///< `none` for the rest of the model.
  int sliding_window = 0;  ///< The whole model's, since all ranks number their pages alike.
};

inline bool is_encoder(std::span<const graph_view> graphs) {
  for (const graph_view& graph : graphs)
    for (const int id : graph.order)
      if (graph.ops[id].sees_ahead) return true;
  return false;
}

/// Whether a graph reads a cache as keys, and in no other way.
inline bool has_only_keys(const graph_view& graph, int cache) {
  bool is_read = false;
  for (const int id : graph.order) {
    const node& reader = graph.nodes[id];
    for (int i = 0; i < reader.inputs.size; ++i) {
      if (reader.inputs[i] != cache || reader.outputs.contains(cache)) continue;
      if (i != graph.ops[id].keys_operand) return false;
      is_read = true;
    }
  }
  return is_read;
}

inline std::vector<float> read_adapter_scales(const checkpoint& file) {
  const operand count{concatenate(file.source, ": ", adapter_count_key), {}, file.number(adapter_count_key, 0)};
  std::vector<float> scales(reading_file([&] { return count.whole_number(0, most_adapters); }));
  for (int i = 0; i < std::ssize(scales); ++i) scales[i] = static_cast<float>(file.number(adapter_scale_key(i)));
  return scales;
}

/// Joins the unfused graphs to a file: runs every op's shape rule, and places the caches. The options are resolved.
class binder {
 public:
  binder(const checkpoint& file, const options& wanted, std::span<const graph_view> graphs,
         const rank_scope& scope = {})
      : file_(file), rank_(scope.rank), cache_type_(wanted.cache_type), weights_(file, model_) {
    const settings known(file);
    model_.info = {
        .architecture = known.architecture(),
        .device = {},
        .lowering = {},
        .layers = known.layers(),
        .context = wanted.context,
        .batch = wanted.batch,
        .sequences = wanted.sequences,
        .snapshots = wanted.snapshots,
        .draft = wanted.draft,
        .logit_rows = lesser(wanted.logit_rows, wanted.batch),
        .cache_tokens = wanted.cache_tokens,
        .cached_prefixes = wanted.cached_prefixes != 0 ? wanted.cached_prefixes : usual_prefixes(wanted, graphs),
        .sliding_window = scope.sliding_window,
        .is_encoder = is_encoder(graphs) && !known.has(first_block_layer_key),
        .adapter_scales = read_adapter_scales(file)};
    if (wanted.embeddings || model_.info.is_encoder) read_pooling(known, model_.info);
    if (model_.info.is_encoder) fit_whole_texts();
    if (known.has(first_block_layer_key)) read_block(known);
    model_.cached_experts = greater(wanted.cached_experts, 0);
    model_.prefill_type = wanted.prefill_type;
    model_.has_device_taps = wanted.draft == draft::model && !wanted.is_split();
    bound_value x =
        bind_section(graphs, first_graph(graphs, scope.first_layer == 0 ? embed_section : receive_section), none, {});
    const bool is_last = scope.end_layer == none;
    for (int layer = scope.first_layer; layer < (is_last ? model_.info.layers : scope.end_layer); ++layer) {
      x = bind_section(graphs, graph_of_layer(graphs, layer), layer, x);
      if (layer < wanted.host_expert_layers) leave_experts_in_host(graphs, model_.sections.back());
      if (std::ranges::binary_search(wanted.tapped_layers, layer))
        add_tap("layer", layer, bind_section(graphs, first_graph(graphs, tap_section), none, x));
    }
    if (is_last && std::ranges::count(graphs, pool_section, &graph_view::section) > 0)
      x = bind_section(graphs, first_graph(graphs, pool_section), none, x);
    require(x.activation != none, "a model's last layer must give a tensor for each token, not the constant ", x.name);
    model_.head_input = x.activation;
    if (wanted.hidden || !is_last) {
      model_.hidden = bind_result(graphs, is_last ? hidden_section : send_section, x);
      model_.info.hidden_size = model_.activation_sizes[model_.hidden];
    }
    if (is_last) {
      model_.logits = bind_result(graphs, head_section, x);
      model_.info.vocabulary = model_.activation_sizes[model_.logits];
    }
    model_.cache.arrange(cache_sizes(model_.info));
    model_.storage.insert(model_.storage.end(), file.storage.begin(), file.storage.end());
  }

  const used_names& used() const { return weights_.used(); }
  bound_model take() && { return std::move(model_); }

 private:
  void leave_experts_in_host(std::span<const graph_view> graphs, const bound_section& layer) {
    const graph_view& graph = graphs[layer.graph];
    std::map<int, std::vector<int>> by_experts;
    for (const int id : graph.order)
      for (const int input : graph.nodes[id].inputs) {
        if (!graph.ops[id].chooses_experts || graph.slots[input].role != role::experts) continue;
        const bound_value& value = layer.values[input];
        std::vector<int>& places = by_experts[greater(1, static_cast<int>(value.number))];
        if (std::ranges::count(places, value.matrix) == 0) places.push_back(value.matrix);
      }
    for (auto& [experts, places] : by_experts) model_.in_host.push_back({experts, std::move(places)});
    model_.host_expert_layers += by_experts.empty() ? 0 : 1;
  }

  void read_block(const settings& known) {
    model_info& info = model_.info;
    model_.first_block_layer = known.count(first_block_layer_key);
    info.block_size = known.count("block_size", lesser(info.batch, info.logit_rows));
    const operand mask{"the mask token", {}, known.number("mask_token")};
    info.mask_token = reading_file([&] { return mask.whole_number(0, 1 << 30); });
  }

  void fit_whole_texts() {
    model_info& info = model_.info;
    require(info.context <= most_batch, "an encoder's context is at most ", most_batch, ", not ", info.context);
    info.batch = greater(info.batch, info.context);
  }

  /// Without a state, each costs only a page table and the room for a context's tokens.
  static int usual_prefixes(const options& wanted, std::span<const graph_view> graphs) {
    for (const graph_view& graph : graphs)
      for (const slot& leaf : graph.slots)
        if (leaf.role == role::state) return 3 + wanted.sequences / 8;
    return wanted.sequences + greater(3, lesser(63, (1 << 22) / wanted.context));
  }

  int first_graph(std::span<const graph_view> graphs, section_kind section) const {
    for (const graph_view& graph : graphs)
      if (graph.section == section) return static_cast<int>(&graph - graphs.data());
    fail(file_.source, ": the architecture \"", model_.info.architecture,
         "\" gives no hidden states, which the option \"hidden\" and multi-token prediction need");
  }

  /// Binds a section whose result goes to the host, and returns that activation.
  int bind_result(std::span<const graph_view> graphs, section_kind section, const bound_value& x) {
    const int index = first_graph(graphs, section);
    const bound_value y = bind_section(graphs, index, none, x);
    require(y.activation != none && y.activation != x.activation &&
                model_.activation_sizes[y.activation] == y.shape.size() && y.part.layout.is_dense(),
            "a model's ", section_name(graphs[index]), " must end in an op that computes its result");
    return y.activation;
  }

  int graph_of_layer(std::span<const graph_view> graphs, int layer) const {
    const int first = first_graph(graphs, layer_section);
    int kinds = 1;
    while (graphs[first + kinds].section == layer_section) ++kinds;
    if (kinds == 1) return first;
    const settings known(file_, layer);
    const operand kind{concatenate(file_.source, ": ", known.full_key("layer_kind")), {}, known.number("layer_kind")};
    return first + reading_file([&] { return kind.whole_number(0, kinds - 1); });
  }

  static bool reads_vector(const graph_view& graph, std::string_view name) {
    for (const slot& leaf : graph.slots)
      if (leaf.role == role::vector && leaf.name == name) return true;
    return false;
  }

  bound_value bind_section(std::span<const graph_view> graphs, int index, int layer, const bound_value& input) {
    const graph_view& graph = graphs[index];
    std::vector<bound_value> values(graph.slots.size());
    reading_file([&] {
      for (std::size_t id = 0; id < values.size(); ++id) {
        const slot& leaf = graph.slots[id];
        weights_.bind(leaf, layer, values[id]);
        bind_earlier(graphs, graph, leaf, layer, values[id]);
        if (leaf.role == role::matrix && !reads_vector(graph, scale_name_of(leaf.name)))
          weights_.bind_scale(values[id]);
        if (leaf.role == role::matrix) weights_.bind_adapter(values[id]);
      }
    });
    if (graph.input != none) values[graph.input] = input;

    std::vector<int> windows(values.size());
    for (const int id : graph.order) {
      try {
        infer(graph, id, values, windows);
        if (graph.ops[id].is_tap)
          add_tap(graph.slots[graph.nodes[id].inputs[1]].name, layer, values[graph.nodes[id].outputs[1]]);
      } catch (const error& fault) {
        fail(error_kind::bad_file, file_.source, ": ", graph.ops[id].name, " in ",
             layer != none ? concatenate("layer ", layer) : section_name(graph), ": ", fault.what());
      }
    }
    for (std::size_t id = 0; id < values.size(); ++id) {
      const role kept = graph.slots[id].role;
      if (kept != role::cache && kept != role::state) continue;
      require(graph.section != head_section,
              "a model's head runs only for tokens whose logits are wanted, so it cannot keep the cache \"",
              values[id].name, "\"; use a layer");
      if (values[id].owner != none) {
        require(windows[id] <= model_.cache.extents[values[id].extent].window, error_kind::bad_file, file_.source,
                ": layer ", layer, " sees further back than layer ", values[id].owner, ", whose cache it uses");
      } else {
        // A cache that its own layer does not read is for later ones.
        kept == role::cache ? place_cache(values[id], windows[id] > 0 ? windows[id] : most_context,
                                          has_only_keys(graph, static_cast<int>(id)))
                            : place_state(values[id]);
      }
    }
    model_.sections.push_back({index, graph.section, layer, std::move(values)});
    return model_.sections.back().values[graph.output];
  }

  void bind_earlier(std::span<const graph_view> graphs, const graph_view& graph, const slot& leaf, int layer,
                    bound_value& value) const {
    const int owner = owner_of(leaf, file_, layer);
    const bool is_passed_in = leaf.role == role::activation && *leaf.name != 0 && leaf.producer == none;
    if (!is_passed_in && (owner == none || owner == layer)) return;
    require(graph.section != head_section, "a model's head sees only its input, and not \"", leaf.name, "\"");
    value = find_earlier(model_, graphs, leaf, owner, file_.source);
    if (leaf.role == role::cache) value.owner = owner;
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
    for (const int input : current.inputs)
      require(values[input].adapter == none || facts.projects, "an adapter changes ", values[input].name,
              ", but only the matrices of plain matmuls can have one; merge it into the model");
    const bound_value& first = values[current.inputs[0]];
    if (facts.indexes_by_token || facts.indexes_by_position) {
      require(first.matrix == none || first.offset == absent, "the table ", first.name, " cannot have the bias ",
              bias_name_of(first.name));
      require(first.scale == 1, "the table ", first.name, " cannot have the scale ", scale_name_of(first.name));
    }
    if (facts.indexes_by_position && operands[1]->number == 0)
      require(model_.info.context <= first.shape.rows, "the table ", first.name, " has ", first.shape.rows,
              " positions, which is fewer than the context of ", model_.info.context);
    if (facts.indexes_by_token) {
      model_.token_limit = lesser(model_.token_limit, first.share.whole > 0 ? first.share.whole : first.shape.rows);
      model_.info.embedding_size = ++token_lookups_ == 1 && !model_.info.is_encoder ? first.shape.columns : 0;
    }

    if (facts.is_fed) {
      require(graph.section != head_section, "a model's head cannot read the fed vector; use a layer");
      require(model_.fed_size == 0 || model_.fed_size == results->size(), "the fed vector already has ",
              model_.fed_size, " values, not ", results->size());
      model_.fed_size = results->size();
      if (graph.section != receive_section) model_.look_up = file_.look_up;
      if (!model_.look_up) model_.info.fed_size = model_.fed_size;
    }

    const int window = facts.window_operand == none ? 0 : static_cast<int>(operands[facts.window_operand]->number);
    for (int i = 0; i < current.inputs.size; ++i) {
      const int input = current.inputs[i];
      const bool is_windowed = window > 0 && (facts.reads_whole == nullptr || !facts.reads_whole(i, operands));
      if (!current.outputs.contains(input))
        windows[input] = greater(windows[input], is_windowed ? window : most_context);
    }
    if (facts.ratio_operand != none) {
      bound_value& rows = values[current.outputs[1]];
      const auto writes = [&](int other) { return graph.nodes[other].outputs.contains(current.outputs[1]); };
      require(std::ranges::count_if(graph.order, writes) == 1, rows.name, " is written twice in this layer");
      rows.number = operands[facts.ratio_operand]->number;
    }

    for (int i = 0; i < current.outputs.size; ++i) {
      bound_value& output = values[current.outputs[i]];
      if (facts.counts_once && rank_ != 0) {
        weights_.bind({role::number, "", true, 0}, none, output);
        output.part.layout = {1, 0, 0};
      } else if (facts.reinterprets) {
        output = first;
        if (facts.select != nullptr) select(output, facts.select(operands));
      } else if (graph.slots[current.outputs[i]].role == role::activation) {
        output.name = concatenate("the result of ", facts.name, " on line ", current.line);
        for (const int input : current.inputs)  // A matrix with too many rows is noticed only by a later op.
          if (values[input].matrix != none) output.name += concatenate(" (from ", values[input].name, ")");
        output.is_constant = is_constant;
        for (const int input : current.inputs)
          if (const bound_value& from = values[input];
              from.share.whole > 0 && !facts.indexes_by_token && (from.matrix != none || facts.is_pointwise))
            output.share = from.share;
        output.activation = static_cast<int>(model_.activation_sizes.size());
        model_.activation_sizes.push_back(results[i].size());
      }
      output.shape = results[i];
    }
  }

  void add_tap(const char* name, int layer, const bound_value& copy) {
    model_info& info = model_.info;
    require(copy.shape.size() <= (1 << 30) - info.tap_size, "the taps give over 2^30 values for each token");
    info.taps.push_back({name, layer, info.tap_size, copy.shape.rows, copy.shape.columns});
    info.tap_size += copy.shape.size();
    model_.taps.push_back(copy.activation);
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

  void place_cache(bound_value& value, int window, bool is_of_keys) {
    model_info& info = model_.info;
    const int pages_each = divide_up(info.context, page_positions);
    const int reach = window_reach(window, info.batch);
    const bool slides = reach < pages_each;
    if (slides) {
      info.rewind_limit = lesser(info.rewind_limit, reach * page_positions - window);
      info.sliding_window = greater(info.sliding_window, window);
    }
    const auto [head_size, heads] = value.shape;
    const int cell_bytes = cache_type_ == cache_type::f16 ? round_up(head_size, 16) * 2
                                                          : divide_up(head_size, 32) * cache_block_bytes(cache_type_);
    value.cache = {nullptr, heads, head_size, tile_positions * cell_bytes, slides ? pages_each : 0, cache_type_};
    if (cache_type_ != cache_type::f16)
      value.cache.rotation = lesser(head_size & -head_size, is_of_keys ? widest_key_rotation : widest_value_rotation);
    std::size_t page_bytes = std::size_t{1} * heads * page_positions * cell_bytes;
    if (const int ratio = static_cast<int>(value.number); ratio > 0) {
      const int row_bytes = 2 * value.shape.size();
      page_bytes = std::size_t{1} * row_bytes * divide_up(page_positions, ratio);
      require(page_bytes <= 1 << 30, error_kind::bad_file, file_.source, ": the rows of \"", value.name,
              "\" are too long");
      value.rows = {nullptr,
                    head_size,
                    row_bytes,
                    ratio,
                    static_cast<int>(page_bytes),
                    value.cache.table_offset,
                    info.context / ratio};
    }
    add_extent(value,
               {slides ? block_kind::window_page : block_kind::page, page_bytes, value.cache, value.rows, window});
  }

  void place_state(bound_value& value) {
    model_.info.rewind_limit = lesser(model_.info.rewind_limit, model_.info.snapshots - 1);
    model_.info.is_recurrent = true;
    add_extent(value, {.kind = block_kind::state,
                       .block_bytes = sizeof(float) * value.state.size * value.state.slots,
                       .state = value.state});
  }

  void add_extent(bound_value& value, const cache_extent& extent) {
    value.extent = static_cast<int>(model_.cache.extents.size());
    model_.cache.extents.push_back(extent);
  }

  const checkpoint& file_;
  int rank_;
  cache_type cache_type_;
  bound_model model_;
  weight_finder weights_;
  int token_lookups_ = 0;
};

/// The vocabulary can be megabytes, and no graph reads it.
inline checkpoint without_tokenizer(const checkpoint& file) {
  checkpoint copy{file.source, {}, file.tensors, file.storage, file.look_up};
  for (const auto& entry : file.metadata)
    if (!entry.first.starts_with("tokenizer.")) copy.metadata.insert(entry);
  return copy;
}

/// Binds a whole model, and refuses the file if that would ignore a part of it.
inline bound_model prepare_and_bind(checkpoint& file, preparation how, const options& wanted,
                                    std::span<const graph_view> graphs) {
  refuse_adapter(file);
  const std::uint64_t weights = fingerprint_weights(file);
  const std::uint64_t own_settings = fingerprint_settings(file, settings(file).architecture());
  if (wanted.embeddings && !is_encoder(graphs)) make_output_the_identity(file);
  if (how.prepare != nullptr) how.prepare(file, wanted);
  binder whole(file, wanted, graphs);
  if (how.uses_whole_file) refuse_unused_settings(file, whole.used());
  refuse_unused_tensors(file, whole.used(), how.uses_whole_file);
  bound_model bound = std::move(whole).take();
  bound.info.fingerprint = weights;
  bound.info.settings_fingerprint = own_settings;
  return bound;
}

}  // namespace tgraph::detail
