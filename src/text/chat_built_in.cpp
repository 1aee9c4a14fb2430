#include "chat_built_in.hpp"

#include <array>

namespace tgraph::detail {
namespace {

/// Opens every built-in template. It splits the messages into `system` and `turns`, for formats with no system turn.
constexpr std::string_view common_opening = R"(
{%- if tools or messages | selectattr('tool_calls') | list or 'tool' in messages | map(attribute='role') %}
  {{- raise_exception("The built-in formats have no tools. Use the model's own template.") }}
{%- endif %}
{%- set system = messages[0].content if messages[0].role == 'system' else none %}
{%- set turns = messages if system is none else messages[1:] %}
{%- macro refuse_late_system() %}
  {%- if 'system' in turns | map(attribute='role') %}
    {{- raise_exception('This format takes a system message only as the first.') }}
  {%- endif %}
{%- endmacro %})";

constexpr std::string_view chatml_family = R"(
{%- for message in messages %}
  {%- set content = message.content | trim if trims else message.content %}
  {%- if drops_thinking and message.role == 'assistant' and '</think>' in content %}
    {%- set content = content.split('</think>')[-1].lstrip('\n') %}
  {%- endif %}
  {{- '<|im_start|>' + message.role + '\n' + content + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  {%- if drops_thinking and enable_thinking is false %}
    {{- '<think>\n\n</think>\n\n' }}
  {%- elif opens_thinking %}
    {{- '<think>\n' }}
  {%- endif %}
{%- endif %})";

constexpr std::string_view llama2_family = R"(
{{- refuse_late_system() }}
{%- for message in turns %}
  {%- if message.role == 'user' %}
    {%- set opening = '<<SYS>>\n' + system + '\n<</SYS>>\n\n' if loop.first and system is not none else '' %}
    {{- bos_token + '[INST] ' + (opening + message.content) | trim + ' [/INST]' }}
  {%- else %}
    {{- ' ' + message.content | trim + ' </s>' }}
  {%- endif %}
{%- endfor %})";

constexpr std::string_view llama3_family = R"(
{%- macro header(role) %}{{ '<|start_header_id|>' + role + '<|end_header_id|>\n\n' }}{% endmacro %}
{{- bos_token }}
{%- if dates or system is not none %}
  {{- header('system') ~ dates ~ (system or '') | trim ~ '<|eot_id|>' }}
{%- endif %}
{%- for message in turns %}
  {{- header(message.role) + message.content | trim + '<|eot_id|>' }}
{%- endfor %}
{{- header('assistant') if add_generation_prompt }})";

/// Mistral's versions differ in their spaces, and in where the system prompt goes.
constexpr std::string_view mistral_family = R"(
{{- refuse_late_system() if place != 'own' }}
{%- set asked = turns | selectattr('role', 'eq', 'user') | list %}
{%- set host = asked | first if place == 'first' else asked | last %}
{{- bos_token }}
{%- for message in (messages if place == 'own' else turns) %}
  {%- if message.role == 'system' %}
    {{- '[SYSTEM_PROMPT]' ~ gap ~ message.content ~ '[/SYSTEM_PROMPT]' }}
  {%- elif message.role == 'user' %}
    {{- before ~ '[INST]' ~ (' ' if after else gap) }}
    {{- system + '\n\n' if system is not none and place != 'own' and message is sameas host }}
    {{- message.content ~ after ~ '[/INST]' }}
  {%- else %}
    {{- gap ~ (message.content | trim if trims else message.content) ~ '</s>' }}
  {%- endif %}
{%- endfor %})";

constexpr std::string_view phi3_family = R"(
{%- for message in messages %}
  {{- '<|' + message.role + '|>\n' + message.content + '<|end|>\n' }}
{%- endfor %}
{{- '<|assistant|>\n' if add_generation_prompt }})";

constexpr std::string_view gemma_family = R"(
{{- refuse_late_system() ~ bos_token }}
{%- for message in turns %}
  {{- '<start_of_turn>' + ('user' if message.role == 'user' else 'model') + '\n' }}
  {{- system + '\n\n' if loop.first and system is not none }}
  {{- message.content | trim + '<end_of_turn>\n' }}
{%- endfor %}
{{- '<start_of_turn>model\n' if add_generation_prompt }})";

constexpr auto format_table = std::to_array<built_in_format>({
    {"chatml", "<|im_end|>", chatml_family},
    {"qwen3", "<|im_end|>", chatml_family, "{% set drops_thinking = true %}"},
    {"qwen3.5", "<|im_end|>", chatml_family, "{% set drops_thinking, opens_thinking, trims = true, true, true %}"},
    {"qwen3.5-no-think", "<|im_end|>", chatml_family,
     "{% set drops_thinking, opens_thinking, trims = true, true, true %}"
     "{% set enable_thinking = enable_thinking is true %}"},
    {"llama2", "</s>", llama2_family},
    {"llama3", "<|eot_id|>", llama3_family},
    // The date is the one that Meta's templates fall back on. The clock's would make answers unrepeatable.
    {"llama3.1", "<|eot_id|>", llama3_family,
     R"({% set dates = 'Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n' %})"},
    {"mistral-v0", "</s>", mistral_family, "{% set place, after = 'first', ' ' %}"},
    {"mistral-v1", "</s>", mistral_family, "{% set place, before, after, gap = 'first', ' ', ' ', ' ' %}"},
    {"mistral-v3", "</s>", mistral_family, "{% set place, gap, trims = 'last', ' ', true %}"},
    {"mistral-tekken", "</s>", mistral_family, "{% set place = 'last' %}"},
    {"mistral-v7", "</s>", mistral_family, "{% set place, gap = 'own', ' ' %}"},
    {"mistral-v7-tekken", "</s>", mistral_family, "{% set place = 'own' %}"},
    {"phi3", "<|end|>", phi3_family},
    {"gemma", "<end_of_turn>", gemma_family},
});

}  // namespace

std::string built_in_format::source() const { return std::string(settings).append(common_opening).append(family); }

std::span<const built_in_format> built_in_formats() { return format_table; }

}  // namespace tgraph::detail
