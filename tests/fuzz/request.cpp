#include <tgraph/formats/checkpoint.hpp>

#include "io/ordered_json.hpp"
#include "server/endpoints/routes.hpp"

using namespace cli::server;

namespace {

served_model small_model() {
  tgraph::checkpoint file;
  file.set("tokenizer.ggml.model", "llama");
  file.metadata["tokenizer.ggml.tokens"].strings = {"<unk>",          "<s>",           "</s>", "a", "<|fim_prefix|>",
                                                    "<|fim_suffix|>", "<|fim_middle|>"};
  file.metadata["tokenizer.ggml.token_type"].numbers = {2, 3, 3, 1, 3, 3, 3};
  file.metadata["tokenizer.ggml.scores"].numbers.resize(7);
  const tgraph::tokenizer words(file);
  return {"m",   "m",
          words, tgraph::chat_format::from_template(words, "<tool_call>{{ messages | tojson }}{{ tools | tojson }}"),
          {},    {}};
}

/// Only a refusal may be thrown. Anything else would be a 500.
void attempt(std::invocable auto action) {
  try {
    action();
  } catch (const api_error&) {
    return;
  } catch (const tgraph::error&) {
    return;
  }
}

void answer(const job& wanted) {
  results all{wanted.prompts, wanted.choices};
  if (!wanted.messages.empty()) all.prompts = {{1}};
  all.answers.assign(all.prompts.size() * wanted.choices,
                     {.text = "a", .tokens = {3}, .reasoning = "r", .tool_calls = {{"f", "{}"}}});
  if (!wanted.streams) return void(wanted.writer->whole(all));
  wanted.writer->begin(all);
  wanted.writer->add(0, {.text = "a", .answer = all.answers[0]}, all);
  wanted.writer->end(all);
}

}  // namespace

// The input is a body, which every endpoint gets.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const served_model model = small_model();
  attempt([&] {
    const json body = tgraph::parse_ordered_json({data, size}, "the body");
    for (const auto& route : query_routes) attempt([&] { spelled(route.second(field(body), model)); });
    for (const auto& route : generating_routes) attempt([&] { answer(route.second(field(body), model)); });
    const auto embed = [](std::span<const tgraph::encoder_input> inputs, bool /*ranks*/) {
      return std::vector(inputs.size(), std::vector<float>{1, 2, 3});
    };
    for (const auto& route : embedding_routes) attempt([&] { spelled(route.second(field(body), model, embed)); });
  });
  return 0;
}
