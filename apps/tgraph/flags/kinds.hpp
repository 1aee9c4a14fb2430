#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <concepts>
#include <functional>
#include <limits>
#include <map>
#include <string_view>
#include <utility>

#include "arguments.hpp"

// The kinds of value that flags take.
namespace cli {

template <class T>
concept number = std::integral<T> || std::floating_point<T>;

template <number Number> std::string spell(Number value) {
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof digits, value).ptr};
}

template <number Number> struct bounds {
  Number least = 0;
  Number most = std::numeric_limits<Number>::max();
  bool takes_minus_one = false;  ///< As llama.cpp does, for the default.

  /// Stricter than CLI11, which reads "010" as 8 and lets NaN through a range check.
  Number parse(std::string_view text) const {
    Number value{};
    const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (status == std::errc{} && end == text.data() + text.size() && value >= least && value <= most) return value;
    throw usage_error("\"" + std::string(text) + "\" is not a " + (std::integral<Number> ? "whole " : "") +
                      "number from " + spell(least) + " to " + spell(most));
  }
};

template <number Number> std::vector<Number> parse_list(std::string_view list, bounds<Number> range = {}) {
  std::vector<Number> numbers;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    numbers.push_back(range.parse(list.substr(start, end - start)));
    start = end + 1;
  }
  return numbers;
}

inline std::string long_name(const std::string& names) {
  const std::size_t start = names.starts_with('-') ? names.find("--") : 0;
  return names.substr(start, names.find(',', start) - start);
}

/// A flag with one value. If `take` throws `usage_error`, the message gains the flag's name.
inline CLI::Option* add_value(CLI::App& app, const std::string& name, const std::string& kind, const std::string& help,
                              const std::function<void(const std::string&)>& take) {
  const CLI::callback_t callback = [name, take](const CLI::results_t& values) {
    try {
      take(values.front());
    } catch (const usage_error& error) {
      throw CLI::ValidationError(long_name(name), error.what());
    }
    return true;
  };
  return app.add_option(name, callback, help)->type_name(kind);
}

CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& kind, const std::string& help,
                      std::assignable_from<std::string> auto&& target) {
  return add_value(app, name, kind, help, [&target](const std::string& text) { target = text; });
}

template <number Number>
CLI::Option* add_number(CLI::App& app, const std::string& name, const std::string& help, Number& target,
                        bounds<Number> range = {}) {
  return add_value(app, name, std::integral<Number> ? "N" : "X", help, [&target, range](const std::string& text) {
    if (!range.takes_minus_one || text != "-1") target = range.parse(text);
  });
}

template <number Number>
void add_number_with_default(CLI::App& app, const std::string& name, const std::string& help, Number& target,
                             bounds<Number> range = {}) {
  add_number(app, name, help + " (default " + spell(target) + ")", target, range);
}

/// Bytes, from a number and a unit of 2^20 or 2^30.
inline void add_size(CLI::App& app, const std::string& name, const std::string& help, std::size_t& target) {
  const std::map<std::string, double> mebibytes{{"M", 1},    {"MB", 1},    {"MiB", 1},
                                                {"G", 1024}, {"GB", 1024}, {"GiB", 1024}};
  add_value(app, name, "SIZE", help,
            [&target](const std::string& text) {
              target = static_cast<std::size_t>(bounds<double>{1, 1 << 24}.parse(text) * (1 << 20));
            })
      ->transform(
          CLI::AsNumberWithUnit(mebibytes, CLI::AsNumberWithUnit::Options(CLI::AsNumberWithUnit::CASE_INSENSITIVE |
                                                                          CLI::AsNumberWithUnit::UNIT_REQUIRED))
              .description(""));
}

template <std::copyable Value>
void add_choice(CLI::App& app, const std::string& name, const std::string& help, Value& target,
                const std::vector<std::pair<std::string, Value>>& choices) {
  std::string listed;
  for (const auto& choice : choices) listed += (listed.empty() ? "" : "|") + choice.first;
  add_value(app, name, "NAME", help + ": " + listed, [&target, choices, listed](const std::string& text) {
    const auto found = std::ranges::find_if(choices, [&](const auto& choice) {
      return std::ranges::equal(choice.first, text,
                                [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); });
    });
    if (found == choices.end()) throw usage_error("\"" + text + "\" is not one of " + listed);
    target = found->second;
  });
}

/// A flag that may repeat, and whose values may be lists. Each is taken in the order of the command line.
inline void add_each(CLI::App& app, const std::string& name, const std::string& kind, const std::string& help,
                     const std::function<void(const std::string&)>& take) {
  add_value(app, name, kind, help, [take](const std::string& list) {
    for (const std::string& each : CLI::detail::split(list, ',')) take(each);
  })->trigger_on_parse();
}

inline void add_list(CLI::App& app, const std::string& name, const std::string& kind, const std::string& help,
                     std::vector<std::string>& target) {
  app.add_option(name, target, help)
      ->type_name(kind)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check([](const std::string& text) { return text.empty() ? "it is empty" : ""; });
}

}  // namespace cli
