#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/runtime/model.hpp>
#include <tgraph/runtime/request.hpp>
#include <tgraph/runtime/token_engine.hpp>
#include <tgraph/sampling/sampler.hpp>

#include <cstdint>
#include <functional>
#include <span>
#include <utility>

namespace tgraph {

/// Receives each token of an answer, and returns false to stop generating. It must not use the model.
using token_callback = std::function<bool(token)>;

/// Answers one request at a time, and waits for the answer. Like any request, each runs only the part of its prompt
/// that the model's cache lacks, with drafts if the model was loaded with `options::draft`.
class token_generator {
 public:
  explicit token_generator(model& loaded, generation_options given = {}) : model_(loaded), options_(std::move(given)) {
    token_engine(model_).submit({{0}, options_});  // It checks the options, and never runs.
  }

  /// The random numbers go on from where the last such answer left them.
  generation complete(std::span<const token> prompt, const token_callback& on_token = {}) {
    return run(request_for(prompt, options_, on_token), true);
  }

  /// With other settings for this answer, whose random numbers start at their seed.
  generation complete(std::span<const token> prompt, const generation_options& options,
                      const token_callback& on_token) {
    return run(request_for(prompt, options, on_token), false);
  }

 private:
  friend class generator;

  static request request_for(std::span<const token> prompt, const generation_options& options,
                             const token_callback& on_token) {
    return {.prompt = {prompt.begin(), prompt.end()}, .options = options, .on_event = [&on_token](const event& next) {
              return next.answer || !on_token || on_token(next.id);
            }};
  }

  generation run(request wanted, bool goes_on_picking) {
    wanted.first_pick = goes_on_picking ? picks_ : 0;
    token_engine engine(model_);
    engine.submit(std::move(wanted));
    for (;;)
      for (event& next : engine.poll()) {
        if (!next.answer) continue;
        if (goes_on_picking)
          picks_ += next.answer->tokens.size() + (next.answer->reason == stop_reason::stop_token ? 1 : 0);
        if (next.failure) std::rethrow_exception(next.failure);
        return std::move(*next.answer);
      }
  }

  model model_;
  generation_options options_;
  std::uint64_t picks_ = 0;
};

}  // namespace tgraph
