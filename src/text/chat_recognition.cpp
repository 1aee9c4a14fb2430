#include "chat_layout.hpp"
#include "template_outline.hpp"

#include <algorithm>
#include <initializer_list>

// Each test asks for a family's exact strings, so that a relative with other markup is refused, not approximated.
namespace tgraph::detail {
namespace {

bool has_any_code(const template_outline& outline, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return outline.has_code(part); });
}

bool trims(const template_outline& outline) { return has_any_code(outline, {"|trim", ".strip()"}); }

bool drops_thinking(const template_outline& outline) {
  return outline.has_code(".split('</think>')[1].lstrip('\n')");  // The outline has no "-".
}

/// Qwen3-Coder trims only around tool calls.
bool writes_plain_turns(const template_outline& outline) {
  return outline.has_code(
      "message.role=='user'ormessage.role=='system'ormessage.role=='assistant';"
      "'<|im_start|>'+message.role+'\n'+message.content+'<|im_end|>'");
}

std::optional<chat_layout> as_chatml(const template_outline& outline) {
  if (!outline.mentions("<|im_end|>") || (trims(outline) && !writes_plain_turns(outline)) ||
      outline.mentions("think>") != drops_thinking(outline))
    return std::nullopt;
  chat_layout layout = *find_chat_layout(drops_thinking(outline) ? "qwen3" : "chatml");

  // What follows the plain request may only be the switch that turns thinking off.
  const std::string_view ending = outline.code_from_last("add_generation_prompt");
  if (contains(ending, "'" + layout.request + "<think>\n';endif;")) {
    layout.request += "<think>\n";
  } else if (!contains(ending, "'" + layout.request + "';endif;") &&
             !contains(ending,
                       "'" + layout.request +
                           "';ifenable_thinkingisdefinedandenable_thinkingisfalse;'<think>\n\n</think>\n\n';endif;")) {
    return std::nullopt;
  }

  for (std::string_view text : outline.texts()) {
    if (!text.starts_with(layout.system.before) || !text.ends_with(layout.system.after)) continue;
    text.remove_prefix(layout.system.before.size());
    text.remove_suffix(layout.system.after.size());
    if (layout.default_system && layout.default_system != text) return std::nullopt;
    layout.default_system = text;
  }
  return layout;
}

std::optional<chat_layout> as_qwen3_5(const template_outline& outline) {
  if (!outline.has_code("setcontent=render_content(message.content,true)|trim;") ||
      !outline.has_code("'<|im_start|>'+message.role+'\n'+content+'<|im_end|>'+'\n';") || !drops_thinking(outline) ||
      !has_any_code(outline,
                    {";ifloop.index0>ns.last_query_index;",
                     ";if(preserve_thinkingisdefinedandpreserve_thinkingistrue)or(loop.index0>ns.last_query_index);"}))
    return std::nullopt;

  // The small models think only when asked to, and the others unless asked not to.
  const std::string_view ending = outline.code_from_last("add_generation_prompt");
  const std::string test = "'<|im_start|>assistant\n';ifenable_thinkingisdefinedandenable_thinkingis";
  if (contains(ending, test + "false;'<think>\n\n</think>\n\n';else;'<think>\n';endif;endif;"))
    return find_chat_layout("qwen3.5");
  if (contains(ending, test + "true;'<think>\n';else;'<think>\n\n</think>\n\n';endif;endif;"))
    return find_chat_layout("qwen3.5-no-think");
  return std::nullopt;
}

std::optional<chat_layout> as_llama3(const template_outline& outline) {
  if (!outline.has_text("<|start_header_id|>assistant<|end_header_id|>\n\n") || !outline.has_code("|trim+'<|eot_id|>'"))
    return std::nullopt;
  const bool is_dated = outline.has_text("Cutting Knowledge Date: December 2023\n") && outline.has_text("26 Jul 2024");
  return find_chat_layout(is_dated ? "llama3.1" : "llama3");
}

std::optional<chat_layout> as_llama2(const template_outline& outline) {
  if (!outline.has_code("bos_token+'[INST] '+content.strip()+' [/INST]'") ||
      !outline.has_code("' '+content.strip()+' '+eos_token"))
    return std::nullopt;
  return find_chat_layout("llama2");
}

std::optional<chat_layout> as_mistral(const template_outline& outline) {
  if (!outline.has_code("bos_token") || outline.mentions("<<SYS>>")) return std::nullopt;
  const bool has_system_turn = outline.mentions("[SYSTEM_PROMPT]");
  for (chat_layout& layout : chat_layouts()) {
    if (!layout.name.starts_with("mistral") || (layout.system_place == chat_layout::place::own_turn) != has_system_turn)
      continue;
    const std::string user = "'" + layout.user.before + "'+message['content']+'" + layout.user.after + "'";
    const std::string assistant = std::string(layout.assistant.before.empty() ? ";" : ";' '+") + "message['content']" +
                                  (layout.assistant.trims ? "|trim" : "") + "+eos_token;";
    if (outline.has_code(user) && outline.has_code(assistant)) return layout;
  }
  return std::nullopt;
}

std::optional<chat_layout> as_phi3(const template_outline& outline) {
  if (!has_any_code(outline, {"'<|user|>\n'+message['content']+'<|end|>", "'\n'+message['content']+'<|end|>"}) ||
      !has_any_code(outline, {"'<|assistant|>\n'", "'<|assistant|>'+'\n'"}))
    return std::nullopt;
  return find_chat_layout("phi3");
}

std::optional<chat_layout> as_gemma(const template_outline& outline) {
  if (!outline.has_text("<start_of_turn>model\n") || !outline.has_text("<end_of_turn>\n") || !trims(outline))
    return std::nullopt;
  return find_chat_layout("gemma");
}

/// Whether the template has a sentence that the layout would leave out, such as a system prompt of its own.
/// Sentences about tools appear only in chats that have them.
bool has_other_sentences(const template_outline& outline, const chat_layout& layout) {
  return std::ranges::any_of(outline.texts(), [&](const std::string& text) {
    if (std::ranges::count(text, ' ') < 3 || text.find_first_not_of(" \n") == std::string::npos) return false;
    if (contains(layout.system.before + layout.default_system.value_or("") + layout.system.after, text)) return false;
    if (!outline.has_code("tools")) return true;
    if (outline.has_code("iftoolsisiterableandtools|length>0;'" + text + "';")) return false;
    const std::initializer_list<std::string_view> about_tools{"tool", "function", "arguments", "variables"};
    return contains(text, "You are a") ||
           std::ranges::none_of(about_tools, [&](std::string_view word) { return contains(text, word); });
  });
}

}  // namespace

std::optional<chat_layout> recognise_chat_template(std::string_view source) {
  const template_outline outline(source);
  for (const auto as_family : {as_chatml, as_qwen3_5, as_llama3, as_llama2, as_mistral, as_phi3, as_gemma}) {
    std::optional<chat_layout> layout = as_family(outline);
    if (!layout || has_other_sentences(outline, *layout)) continue;
    if (outline.has_code("bos_token") && !contains(layout->user.before, "{start}")) layout->opening = "{start}";
    return layout;
  }
  return std::nullopt;
}

}  // namespace tgraph::detail
