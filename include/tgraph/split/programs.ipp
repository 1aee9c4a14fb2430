#pragma once

#include <tgraph/backend/peer_link.hpp>
#include <tgraph/plan/binding/binding.hpp>
#include <tgraph/plan/gpu_budget.hpp>
#include <tgraph/runtime/model.hpp>
#include <tgraph/split/layer_ranks.hpp>
#include <tgraph/split/programs.hpp>
#include <tgraph/split/slicing.hpp>
#include <tgraph/split/tensor_ranks.hpp>

#include <algorithm>
#include <cmath>
#include <optional>

namespace tgraph::detail {

/// Decides what each of this process's ranks has, and then loads or describes them one at a time.
class split_model {
 public:
  split_model(const split_graphs& graphs, const rank_maker& maker, const checkpoint& file, const options& given,
              const rank_maker* cpu)
      : graphs_(graphs),
        maker_(maker),
        cpu_(cpu),
        wanted_(resolve(checked(given, maker), settings(file), maker.usual_batch)),
        file_(without_tokenizer(file)) {
    if (cpu == nullptr && maker.gpus > 0) refuse_fitting(wanted_);
    whole_ = prepare_and_bind(file_, graphs.how, wanted_, graphs.by_layer);
    if (cpu != nullptr && wanted_.gpu_layers > 0)
      whole_.info.cpu_layers = greater(whole_.info.layers - wanted_.gpu_layers, 0);
    require(is_by_layer() || whole_.info.cpu_layers == 0, "only a split by layers can leave some of them to the CPU");
    is_by_layer() ? share_layers() : share_tensors();
    const int threads = wanted_.threads > 0 ? wanted_.threads : usable_cores();
    wanted_.threads = whole_.info.cpu_layers > 0 ? threads : greater(1, threads / static_cast<int>(ranks_.size()));
  }

  plan_report describe() {
    for (rank_report& rank : ranks_) add(rank, maker_of(rank).describe(bind(rank, false), wanted_, rank.gpu));
    return std::move(report_);
  }

  model load() {
    if (!is_by_layer() && wanted_.ranks.empty()) wanted_.ranks = maker_.link(wanted_);
    std::vector<std::unique_ptr<backend>> backends;
    std::vector<communicator*> links;
    for (rank_report& rank : ranks_) {
      bound_model bound = bind(rank, true);
      if (!is_by_layer()) links.push_back((bound.peers = wanted_.ranks[backends.size()]).get());
      options own = wanted_;
      if (own.progress)
        own.progress = [&](std::size_t done, std::size_t total) {
          wanted_.progress(1000 * backends.size() + 1000 * done / total, 1000 * ranks_.size());
        };
      add(rank, backends.emplace_back(maker_of(rank).start(std::move(bound), own, rank.gpu))->report);
    }
    if (is_by_layer() && maker_.connect != nullptr) {
      std::vector<int> gpus;
      gpus.reserve(ranks_.size());
      for (const rank_report& rank : ranks_)
        if (!is_left_to_cpu(rank)) gpus.push_back(rank.gpu);
      if (const std::string obstacle = maker_.connect(gpus); !obstacle.empty())
        report_.model.fallbacks.push_back("ranks pass their results through the host: " + obstacle);
    }
    if (is_by_layer()) return model(std::make_unique<layer_ranks>(std::move(backends), std::move(report_)));
    return model(std::make_unique<tensor_ranks>(std::move(backends), std::move(links), std::move(report_)));
  }

 private:
  bool is_by_layer() const { return wanted_.split_mode == split_mode::layer; }
  bool is_left_to_cpu(const rank_report& rank) const { return rank.first_layer < whole_.info.cpu_layers; }
  const rank_maker& maker_of(const rank_report& rank) const { return is_left_to_cpu(rank) ? *cpu_ : maker_; }
  int usual_gpu(int rank) const { return maker_.gpus == 0 ? none : rank % maker_.gpus; }

  static options checked(options wanted, const rank_maker& maker) {
    for (const auto& rank : wanted.ranks) {
      require(rank != nullptr, "the option \"ranks\" has a null communicator");
      require(wanted.split_mode == split_mode::tensor, "ranks with whole layers take no communicator");
      require((rank->gpu == none) == (maker.gpus == 0), "a communicator is for ",
              rank->gpu == none ? "the CPU" : "a GPU", ", but the model is not");
      if (wanted.split.empty()) wanted.split.resize(lesser(rank->size, most_ranks + 1), 1);
      require(std::cmp_equal(rank->size, wanted.split.size()) && rank->rank >= 0 && rank->rank < rank->size,
              "a communicator is rank ", rank->rank, " of ", rank->size, ", but the split has ", wanted.split.size(),
              " shares");
    }
    require(!wanted.split.empty() && wanted.split.size() <= most_ranks, "a split has from 1 to ", most_ranks,
            " shares, not ", wanted.split.size());
    for (const double share : wanted.split)
      require(share >= 1e-6 && share <= 1e12, "a rank's share is ", share, ", but should be from 1e-6 to 1e12");
    require(wanted.stream == nullptr, "each rank has a stream of its own, so a split model takes no other");
    require(wanted.weights_from == nullptr, "a split model cannot share another's weights");

    return wanted;
  }

  void share_tensors() {
    require(!graphs_.policy.empty(), file_.source,
            ": the architecture has no policy for splitting its tensors; split it by layers");
    slices_.emplace(file_, whole_, graphs_.by_layer, graphs_.policy, wanted_.split);
    const auto add_rank = [&](int rank, int gpu) {
      ranks_.push_back({rank, gpu, 0, whole_.info.layers, {}, slices_->describe(rank)});
    };
    for (const auto& link : wanted_.ranks) add_rank(link->rank, link->gpu);
    if (!wanted_.ranks.empty()) return;
    for (int rank = 0; rank < std::ssize(wanted_.split); ++rank) add_rank(rank, usual_gpu(rank));
    link_bytes_ = maker_.link_bytes(static_cast<int>(ranks_.size()));
  }

  /// A rank that would get no layer is left out.
  void share_layers() {
    require(whole_.info.fed_size == 0, "a model that takes a fed vector cannot be split by layers");
    require(!whole_.info.is_encoder, "an encoder cannot be split by layers; give each GPU a copy");
    const double total = std::accumulate(wanted_.split.begin(), wanted_.split.end(), 0.0);
    double so_far = 0;
    const int start = whole_.info.cpu_layers;
    if (start > 0) ranks_.push_back({0, none, 0, start, {}, {}});
    for (int share = 0, first = start; share < std::ssize(wanted_.split); ++share) {
      so_far += wanted_.split[share];
      const int end = start + static_cast<int>(std::lround(so_far / total * (whole_.info.layers - start)));
      if (end > first) ranks_.push_back({start > 0 ? share + 1 : share, usual_gpu(share), first, end - first, {}, {}});
      first = end;
    }
  }

  std::string obstacle_to_exchanges() const {
    if (wanted_.split.size() > most_exchanging_ranks)
      return concatenate("there are over ", most_exchanging_ranks, " ranks");
    if (ranks_.size() < wanted_.split.size()) return "other ranks are loaded elsewhere";
    for (const auto& link : wanted_.ranks) {
      const auto* direct = dynamic_cast<const peer_link*>(link.get());
      if (direct == nullptr) return "the ranks' communicator has kernels of its own";
      if (!direct->obstacle().empty()) return direct->obstacle();
    }
    return {};
  }

  bound_model bind(const rank_report& rank, bool copies) {
    if (!is_by_layer()) {
      bound_model bound = binder(slices_->for_rank(rank.rank, copies), wanted_, graphs_.by_tensor, {rank.rank}).take();
      const int sharers = static_cast<int>(std::ranges::count(ranks_, rank.gpu, &rank_report::gpu));
      bound.place = {rank.rank, static_cast<int>(wanted_.split.size()), sharers, obstacle_to_exchanges()};
      return bound;
    }
    const bound_section& section = *std::ranges::find(whole_.sections, rank.first_layer, &bound_section::layer);
    const shape received = section.values[graphs_.by_layer[section.graph].input].shape;
    require(rank.first_layer == 0 || received.rows == 1, "layers that pass on several rows cannot be split");
    file_.set(settings(file_).full_key(received_width_key), received.columns);
    const int end = rank.first_layer + rank.layers;
    const rank_scope scope{0, rank.first_layer, end == whole_.info.layers ? none : end, whole_.info.sliding_window};
    return binder(file_, wanted_, graphs_.by_layer, scope).take();
  }

  /// Ranks with whole layers work in turn, and the others side by side.
  void add_estimate(const step_estimate& own) {
    step_estimate& all = report_.estimate;
    if (is_by_layer()) {
      all = {all.bytes + own.bytes, static_cast<int>(report_.ranks.size()) - 1, all.microseconds + own.microseconds};
    } else if (own.microseconds > all.microseconds) {
      all = own;
    }
  }

  /// The layers that are left to the CPU count only as a rank.
  void add(rank_report& rank, const plan_report& own) {
    rank.memory = own.memory;
    rank.memory.work_space += link_bytes_;
    const bool is_first = report_.ranks.empty() || is_left_to_cpu(report_.ranks.back());
    report_.ranks.push_back(rank);
    if (is_left_to_cpu(rank)) return;
    if (is_first) {
      report_ = {whole_.info, {}, own.stages, own.prompt_stages, std::move(report_.ranks)};
      report_.model.device = own.model.device;
      report_.model.lowering = own.model.lowering;
      report_.has_unified_memory = own.has_unified_memory;
    } else if (is_by_layer()) {
      for (std::size_t i = 0; i < own.stages.size(); ++i) report_.stages[i].repeats += own.stages[i].repeats;
      for (std::size_t i = 0; i < own.prompt_stages.size(); ++i)
        report_.prompt_stages[i].repeats += own.prompt_stages[i].repeats;
    }
    if (own.model.lowering == "kernels") report_.model.lowering = own.model.lowering;
    for (const std::string& reason : own.model.fallbacks)
      if (std::ranges::count(report_.model.fallbacks, reason) == 0) report_.model.fallbacks.push_back(reason);
    if (is_by_layer() || is_first) {
      report_.runs.insert(report_.runs.end(), own.runs.begin(), own.runs.end());
      report_.model.host_expert_layers += own.model.host_expert_layers;
    }
    report_.model.cached_experts = greater(report_.model.cached_experts, own.model.cached_experts);
    add_estimate(own.estimate);
    report_.memory += rank.memory;

    // The fullest device decides.
    const auto sharers = std::ranges::count(ranks_, rank.gpu, &rank_report::gpu);
    const double room = static_cast<double>(own.free_bytes) / static_cast<double>(sharers * rank.memory.total());
    least_room_ = is_first ? room : lesser(least_room_, room);
    report_.free_bytes = static_cast<std::size_t>(least_room_ * static_cast<double>(report_.memory.total()));
  }

  split_graphs graphs_;
  rank_maker maker_;
  const rank_maker* cpu_;
  options wanted_;
  checkpoint file_;

  bound_model whole_;
  std::optional<slicing> slices_;
  std::vector<rank_report> ranks_;
  std::size_t link_bytes_ = 0;
  double least_room_ = 0;  ///< Free memory, as a multiple of what a rank needs.
  plan_report report_;
};

TGRAPH_COMPILED_ONCE model load_ranks(const split_graphs& graphs, const rank_maker& maker, const checkpoint& file,
                                      const options& wanted, const rank_maker* cpu) {
  return split_model(graphs, maker, file, wanted, cpu).load();
}

TGRAPH_COMPILED_ONCE plan_report describe_ranks(const split_graphs& graphs, const rank_maker& maker,
                                                const checkpoint& file, const options& wanted, const rank_maker* cpu) {
  return split_model(graphs, maker, file, wanted, cpu).describe();
}

}  // namespace tgraph::detail
