#pragma once

#include <string>
#include <vector>

#include "server/job.hpp"

namespace cli::server {

/// Anthropic's messages and OpenAI's responses are lists of blocks, of which a stream has one open at a time.
class blocks_writer : public reply_writer {
 public:
  std::string add(int /*answer*/, const tgraph::event& next, const results& /*so_far*/) final {
    std::string events = extend(kind::reasoning, next.reasoning);
    events += extend(kind::text, next.text);
    for (const tgraph::tool_call& call : next.tool_calls) events += extend(kind::call, call.arguments, call);
    if (next.answer) events += close_last();
    return events;
  }

  json whole(const results& all) final {
    const tgraph::generation& answer = all.answers[0];
    add(0, {.text = answer.text, .reasoning = answer.reasoning, .tool_calls = answer.tool_calls}, all);
    return summary(all);
  }

 protected:
  enum class kind { reasoning, text, call };

  struct block {
    kind type;
    int index;
    tgraph::tool_call call;
    std::string text{};  ///< A call's is its arguments.
  };

  virtual std::string open(const block& opened) = 0;
  virtual std::string grow(const block& grown, const std::string& more) = 0;
  virtual std::string close(const block& closed) = 0;
  virtual json summary(const results& all) const = 0;

  std::vector<block> blocks_;

 private:
  std::string close_last() { return blocks_.empty() ? "" : close(blocks_.back()); }

  std::string extend(kind type, const std::string& more, const tgraph::tool_call& call = {}) {
    if (more.empty()) return {};
    std::string events;
    if (blocks_.empty() || blocks_.back().type != type || type == kind::call) {
      events = close_last();
      blocks_.push_back({type, static_cast<int>(blocks_.size()), call});
      events += open(blocks_.back());
    }
    blocks_.back().text += more;
    return events + grow(blocks_.back(), more);
  }
};

}  // namespace cli::server
