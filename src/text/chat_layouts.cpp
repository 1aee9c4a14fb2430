#include "chat_layout.hpp"

#include <utility>

namespace tgraph::detail {
namespace {

using place = chat_layout::place;

chat_layout chatml() {
  return {.name = "chatml",
          .system = {"<|im_start|>system\n", "<|im_end|>\n"},
          .user = {"<|im_start|>user\n", "<|im_end|>\n"},
          .assistant = {"<|im_start|>assistant\n", "<|im_end|>\n"},
          .request = "<|im_start|>assistant\n",
          .end_of_turn = "<|im_end|>"};
}

chat_layout qwen3() {
  chat_layout layout = chatml();
  layout.name = "qwen3";
  layout.drops_thinking = true;
  return layout;
}

chat_layout qwen3_5() {
  chat_layout layout = qwen3();
  layout.name = "qwen3.5";
  layout.system.trims = layout.user.trims = layout.assistant.trims = true;
  layout.request += "<think>\n";
  return layout;
}

chat_layout qwen3_5_no_think() {
  chat_layout layout = qwen3_5();
  layout.name = "qwen3.5-no-think";
  layout.request += "\n</think>\n\n";
  return layout;
}

chat_layout llama2() {
  return {.name = "llama2",
          .system = {"<<SYS>>\n", "\n<</SYS>>\n\n"},
          .user = {"{start}[INST] ", " [/INST]", true},
          .assistant = {" ", " </s>", true},
          .end_of_turn = "</s>",
          .system_place = place::first_user_turn,
          .trims_with_system = true};
}

chat_layout llama3() {
  return {.name = "llama3",
          .opening = "{start}",
          .system = {"<|start_header_id|>system<|end_header_id|>\n\n", "<|eot_id|>", true},
          .user = {"<|start_header_id|>user<|end_header_id|>\n\n", "<|eot_id|>", true},
          .assistant = {"<|start_header_id|>assistant<|end_header_id|>\n\n", "<|eot_id|>", true},
          .request = "<|start_header_id|>assistant<|end_header_id|>\n\n",
          .end_of_turn = "<|eot_id|>"};
}

/// The date is the one that the templates fall back on. The clock's would make answers unrepeatable.
chat_layout llama3_1() {
  chat_layout layout = llama3();
  layout.name = "llama3.1";
  layout.system.before += "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n";
  layout.default_system = "";
  return layout;
}

/// Mistral's versions differ in their spaces, and in where the system prompt goes.
chat_layout mistral(std::string_view name, chat_layout::frame user, chat_layout::frame assistant, place system_place,
                    chat_layout::frame system = {"", "\n\n"}) {
  return {.name = name,
          .opening = "{start}",
          .system = std::move(system),
          .user = std::move(user),
          .assistant = std::move(assistant),
          .end_of_turn = "</s>",
          .system_place = system_place};
}

chat_layout phi3() {
  return {.name = "phi3",
          .system = {"<|system|>\n", "<|end|>\n"},
          .user = {"<|user|>\n", "<|end|>\n"},
          .assistant = {"<|assistant|>\n", "<|end|>\n"},
          .request = "<|assistant|>\n",
          .end_of_turn = "<|end|>"};
}

chat_layout gemma() {
  return {.name = "gemma",
          .opening = "{start}",
          .system = {"", "\n\n"},
          .user = {"<start_of_turn>user\n", "<end_of_turn>\n", true},
          .assistant = {"<start_of_turn>model\n", "<end_of_turn>\n", true},
          .request = "<start_of_turn>model\n",
          .end_of_turn = "<end_of_turn>",
          .system_place = place::first_user_turn};
}

}  // namespace

std::vector<chat_layout> chat_layouts() {
  return {chatml(),
          qwen3(),
          qwen3_5(),
          qwen3_5_no_think(),
          llama2(),
          llama3(),
          llama3_1(),
          mistral("mistral-v0", {"[INST] ", " [/INST]"}, {"", "</s>"}, place::first_user_turn),
          mistral("mistral-v1", {" [INST] ", " [/INST]"}, {" ", "</s>"}, place::first_user_turn),
          mistral("mistral-v3", {"[INST] ", "[/INST]"}, {" ", "</s>", true}, place::last_user_turn),
          mistral("mistral-tekken", {"[INST]", "[/INST]"}, {"", "</s>"}, place::last_user_turn),
          mistral("mistral-v7", {"[INST] ", "[/INST]"}, {" ", "</s>"}, place::own_turn,
                  {"[SYSTEM_PROMPT] ", "[/SYSTEM_PROMPT]"}),
          mistral("mistral-v7-tekken", {"[INST]", "[/INST]"}, {"", "</s>"}, place::own_turn,
                  {"[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"}),
          phi3(),
          gemma()};
}

std::optional<chat_layout> find_chat_layout(std::string_view name) {
  for (chat_layout& layout : chat_layouts())
    if (layout.name == name) return std::move(layout);
  return std::nullopt;
}

}  // namespace tgraph::detail
