#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/recurrent.hpp>
#include <tgraph/ops/rowwise.hpp>

namespace tgraph::rules {

struct convolution_epilogue {
  using from = patterns::on<activation, patterns::on<ops::bare_convolution>>;
  template <class Activation> static auto to(Activation, ops::convolution<>) -> ops::convolution<Activation>;
};

struct length_into_convolution {
  using from = patterns::on<ops::l2_norm, patterns::on<ops::any_convolution>>;
  template <class Activation>
  static auto to(ops::l2_norm, ops::convolution<Activation>) -> ops::unit_convolution<Activation>;
};

struct gate_into_convolution {
  using from = patterns::on<ops::multiply, patterns::on<ops::any_convolution>>;
  template <class Activation>
  static auto to(ops::multiply, ops::convolution<Activation>) -> ops::gated_convolution<Activation>;
};

/// A delta net writes its snapshots straight into their slots of the state, and no copy remains.
template <class Stored> struct snapshots_into {
  using from = patterns::on<ops::store_state, Stored>;
  template <class... Rest> static auto to(ops::store_state, Rest...) -> ops::stored_delta_net;
};
using delta_snapshots = patterns::result<1, patterns::on<ops::gated_delta_net>>;
using snapshots_into_state = snapshots_into<delta_snapshots>;
using viewed_snapshots_into_state = snapshots_into<patterns::on<ops::merge, delta_snapshots>>;

struct gate_into_norm {
  using from = patterns::on<ops::multiply, patterns::on<ops::rms_norm>>;
  static auto to(ops::multiply, ops::rms_norm) -> ops::gated_norm;
};

/// For short steps: whoever holds a head's matrix also prepares its inputs, and normalises and gates its result.
struct delta_mixer {
  using unit = patterns::on<ops::any_unit_convolution>;
  using from = patterns::on<ops::gated_norm,
                            patterns::on<ops::stored_delta_net, unit, unit, patterns::on<ops::any_convolution>>>;
  template <class Queries, class Keys, class Values>
  static auto to(ops::gated_norm, ops::stored_delta_net, Queries, Keys, Values)
      -> ops::delta_mixer<Queries, Keys, Values>;
};

}  // namespace tgraph::rules
