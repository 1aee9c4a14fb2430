#pragma once

#include <tgraph/grammar/grammar.hpp>

#include <memory>

#include "job.hpp"

namespace cli::server {

/// Compiles jobs' grammars within a time limit. Any thread may use it.
class constraints {
 public:
  explicit constraints(const served_model& model);

  /// Empty if the job's answers are free.
  tgraph::mask_callback mask_for(const job& wanted) const;

 private:
  class compilers;
  std::shared_ptr<compilers> compilers_;
};

}  // namespace cli::server
