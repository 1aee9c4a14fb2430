#include <tgraph/text/reply_parser.hpp>

#include "call_reader.hpp"

#include <algorithm>
#include <utility>

namespace tgraph {
namespace {

using detail::reply_cursor;

/// Where a marker starts in a text, or may start once more has come.
struct marker_place {
  std::size_t start;
  std::size_t size = 0;  ///< 0 if it is not certain yet, or there is none.
};

marker_place find_marker(std::string_view text, std::span<const std::string_view> markers, bool is_whole) {
  for (std::size_t start = 0; start < text.size(); ++start) {
    bool may_come = false;
    for (const std::string_view marker : markers) {
      if (marker.empty() || marker.front() != text[start]) continue;
      reply_cursor at(text.substr(start));
      if (at.take(marker)) return {start, at.offset()};
      may_come |= at.has_run_out;
    }
    if (may_come && !is_whole) return {start};
  }
  return {text.size()};
}

bool is_bare(const reply_syntax& syntax) { return syntax.opening.empty() && syntax.call_starts[0].empty(); }

bool take_call_start(reply_cursor& from, const reply_syntax& syntax) {
  return syntax.call_starts[0].empty() || std::ranges::any_of(syntax.call_starts, [&](std::string_view marker) {
           return !marker.empty() && from.take(marker);
         });
}

}  // namespace

reply_parser::reply_parser(const reply_syntax& syntax, std::span<const std::string> tools, bool starts_in_reasoning)
    : syntax_(syntax),
      place_(starts_in_reasoning ? place::reasoning : place::start),
      drops_spaces_(starts_in_reasoning) {
  if (!tools.empty() && syntax.style != call_style::none) tools_ = std::make_shared<const detail::tool_list>(tools);
}

reply_part reply_parser::push(std::string_view text) {
  held_ += text;
  // Each try reads a call from its start, so a long one is tried only when it may have ended.
  constexpr std::size_t short_call = 256;
  const bool may_end = text.find_first_of(">})]`") != std::string_view::npos;
  return place_ == place::calls && held_.size() > short_call && !may_end ? reply_part() : take(ending::none);
}

reply_part reply_parser::finish(bool was_cut_off) {
  reply_part found = take(was_cut_off ? ending::cut_off : ending::complete);
  if (place_ != place::reasoning) found.text += std::exchange(spaces_, {});
  return found;
}

reply_part reply_parser::take(ending end) {
  reply_part found;
  while (place_ == place::start       ? take_start(end)
         : place_ == place::reasoning ? take_reasoning(end, found)
         : place_ == place::text      ? take_text(end, found)
                                      : take_call(end, found)) {
  }
  return found;
}

// Each of these returns true if there is more to do with what is held.

/// Reasoning comes only before any text, which may then speak of its markers.
bool reply_parser::take_start(ending end) {
  reply_cursor at(held_);
  if (!syntax_.reasoning_start.empty() && at.take(syntax_.reasoning_start)) {
    held_.erase(0, at.offset());
    place_ = place::reasoning;
    return drops_spaces_ = true;
  }
  const bool is_call = tools_ && is_bare(syntax_) && at.take("{");
  if (!is_call && at.has_run_out && end == ending::none) return false;
  place_ = is_call ? place::calls : place::text;
  return true;
}

bool reply_parser::take_reasoning(ending end, reply_part& found) {
  const auto [start, size] = find_marker(held_, {&syntax_.reasoning_end, 1}, end != ending::none);
  pass_on(start, found.reasoning);
  if (size == 0) return false;
  held_.erase(0, size);
  spaces_.clear();
  place_ = place::start;
  return drops_spaces_ = true;
}

bool reply_parser::take_text(ending end, reply_part& found) {
  std::array<std::string_view, 6> markers{};
  std::ranges::copy(syntax_.text_starts, markers.begin());
  if (tools_)
    std::ranges::copy(syntax_.opening.empty() ? syntax_.call_starts : std::array<std::string_view, 3>{syntax_.opening},
                      markers.begin() + 3);
  const auto [start, size] = find_marker(held_, markers, end != ending::none);
  pass_on(start, found.text);
  if (size == 0) return false;
  if (const marker_place text = find_marker(held_.substr(0, size), syntax_.text_starts, true);
      text.start == 0 && text.size == size) {
    held_.erase(0, size);
  } else {
    place_ = place::calls;
    is_first_call_ = true;
  }
  return true;
}

bool reply_parser::take_call(ending end, reply_part& found) {
  reply_cursor at(held_);
  if (!is_first_call_ && !syntax_.closing.empty() && at.take(syntax_.closing)) {
    held_.erase(0, at.offset());
    place_ = place::text;
    return true;
  }
  const bool has_start = at.take(is_first_call_ ? syntax_.opening : syntax_.separator) && take_call_start(at, syntax_);
  std::optional<tool_call> call = has_start ? read_call(at, syntax_, *tools_) : std::nullopt;
  // Models often stop just short of the last marker.
  if (call && !at.take(syntax_.call_end) && !(end == ending::complete && detail::trimmed(at.rest()).empty()))
    call.reset();
  if (call && is_bare(syntax_) && !tools_->has(call->name)) call.reset(), at.has_run_out = false;

  if (call) {
    found.tool_calls.push_back(std::move(*call));
    held_.erase(0, at.offset());
    spaces_.clear();
    is_first_call_ = false;
    if (syntax_.opening.empty()) place_ = place::text;
    return drops_spaces_ = true;
  }
  if (at.has_run_out && end == ending::none) return false;
  place_ = place::text;
  if (at.has_run_out && end == ending::cut_off && !is_bare(syntax_)) {
    held_.clear();
    spaces_.clear();
  }
  if (is_first_call_ && !held_.empty()) {  // Past its first character, or it would be found again.
    const auto is_inside = [](char byte) { return (byte & 0xc0) == 0x80; };
    pass_on(std::find_if_not(held_.begin() + 1, held_.end(), is_inside) - held_.begin(), found.text);
  }
  return true;
}

/// White space beside a marker belongs to that.
void reply_parser::pass_on(std::size_t size, std::string& to) {
  std::string_view text = std::string_view(held_).substr(0, size);
  if (drops_spaces_) text.remove_prefix(std::min(text.find_first_not_of(detail::white_space), size));
  if (const std::size_t solid = text.find_last_not_of(detail::white_space) + 1; solid > 0) {
    to.append(std::exchange(spaces_, {})).append(text.substr(0, solid));
    text.remove_prefix(solid);
    drops_spaces_ = false;
  }
  spaces_ += text;
  held_.erase(0, size);
}

bool is_marker(const reply_syntax& syntax, std::string_view spelling) {
  const auto has = [&](std::string_view marker) { return marker.find(spelling) != std::string_view::npos; };
  const std::string_view markers[] = {syntax.opening,       syntax.name_end,     syntax.call_end,
                                      syntax.closing,       syntax.key_start,    syntax.key_end,
                                      syntax.json_key_end,  syntax.value_end,    syntax.reasoning_start,
                                      syntax.reasoning_end, syntax.other_markers};
  return std::ranges::any_of(markers, has) || std::ranges::any_of(syntax.call_starts, has) ||
         std::ranges::any_of(syntax.text_starts, has);
}

}  // namespace tgraph
