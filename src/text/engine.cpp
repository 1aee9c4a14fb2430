#include <tgraph/text/engine.hpp>

#include "text_requests.hpp"

#include <utility>

namespace tgraph {

engine::engine(model& loaded, tgraph::tokenizer tokenizer)
    : token_engine(loaded), tokenizer_(std::move(tokenizer)), info_(loaded.info()) {}

request_id engine::submit(request wanted) { return token_engine::submit(prepare(std::move(wanted))); }

request engine::prepare(request wanted) const { return detail::with_text(std::move(wanted), tokenizer_, true); }

request_id engine::submit(std::string_view prompt, generation_options options) {
  return submit(request{detail::encode_prompt(tokenizer_, prompt), std::move(options)});
}

request_id engine::submit(const chat_format& format, std::span<const message> messages, generation_options options,
                          const chat_options& prompt) {
  return token_engine::submit(prepare(format, messages, std::move(options), prompt));
}

request engine::prepare(const chat_format& format, std::span<const message> messages, generation_options options,
                        const chat_options& prompt) const {
  return detail::chat_request(format, messages, prompt, {{}, std::move(options)}, info_);
}

}  // namespace tgraph
