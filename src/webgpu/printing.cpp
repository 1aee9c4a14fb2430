#include "webgpu/printing.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

namespace tgraph::webgpu::detail {
namespace {

/// One run of a formula. It takes the given ways at its first branches, and the true one at any others.
class formula_run {
 public:
  formula_run(const std::vector<bool>& ways, const std::function<void()>& body) : ways_(ways) {
    current = this;
    try {
      body();
    } catch (...) {
      current = outer_;
      throw;
    }
    current = outer_;
  }

  std::string new_name() { return expand("v$0_$1", depth_, names_++); }

  bool branch(const std::string& test) {
    constexpr std::size_t most_branches = 12;
    require(tests.size() < most_branches, "a formula for WebGPU branches on its values more than ", most_branches,
            " times in a row, as a loop that ends by a value does; give the loop a fixed length");
    tests.push_back(test);
    statements.emplace_back();
    return tests.size() > ways_.size() || ways_[tests.size() - 1];
  }

  /// A literal has no operand through which to find it.
  static inline thread_local formula_run* current = nullptr;

  std::vector<std::string> statements{""};  ///< Before each test, and after the last.
  std::vector<std::string> tests;

 private:
  const std::vector<bool>& ways_;
  formula_run* outer_ = current;
  int depth_ = outer_ != nullptr ? outer_->depth_ + 1 : 0;
  int names_ = 0;
};

std::string print_ways(std::vector<bool> ways, const std::function<void()>& body) {
  const std::size_t taken = ways.size();
  const formula_run run(ways, body);
  if (run.tests.size() == taken) return run.statements[taken];
  ways.push_back(true);
  const std::string if_true = print_ways(ways, body);
  ways.back() = false;
  return run.statements[taken] +
         expand("if ($0) {\n$1} else {\n$2}\n", run.tests[taken], if_true, print_ways(ways, body));
}

}  // namespace

std::string expand_parts(std::string_view pattern, std::initializer_list<message_part> parts) {
  std::string filled;
  for (std::size_t mark = pattern.find('$'); mark != std::string_view::npos; mark = pattern.find('$')) {
    filled += pattern.substr(0, mark);
    parts.begin()[pattern[mark + 1] - '0'].append_to(filled);
    pattern.remove_prefix(mark + 2);
  }
  return filled.append(pattern);
}

std::string expand_named(std::string_view pattern, std::initializer_list<named_part> parts) {
  std::string filled;
  for (std::size_t mark = pattern.find("${"); mark != std::string_view::npos; mark = pattern.find("${")) {
    filled += pattern.substr(0, mark);
    const std::size_t end = pattern.find('}', mark);
    const auto* part = std::ranges::find(parts, pattern.substr(mark + 2, end - mark - 2), &named_part::name);
    require(part != parts.end(), "a shader lacks its part ", pattern.substr(mark, end + 1 - mark));
    part->text.append_to(filled);
    pattern.remove_prefix(end + 1);
  }
  return filled.append(pattern);
}

std::string print_block(const std::function<void()>& body) { return print_ways({}, body); }

void print_statement(const std::string& statement) {
  formula_run::current->statements.back().append(statement).push_back('\n');
}

std::string name_of(const std::string& expression) {
  std::string name = formula_run::current->new_name();
  print_statement(expand("let $0 = $1;", name, expression));
  return name;
}

condition::operator bool() const { return formula_run::current->branch(text); }

/// WGSL has no constant that is not finite, so the largest float stands for infinity.
std::string float_literal(double value) {
  require(!std::isnan(value), "a formula for WebGPU cannot hold a NaN");
  constexpr double largest = std::numeric_limits<float>::max();
  std::array<char, 32> digits{};
  std::to_chars(digits.begin(), digits.end(), static_cast<float>(std::clamp(std::abs(value), 0.0, largest)),
                std::chars_format::hex);
  return expand(std::signbit(value) ? "(-0x$0f)" : "0x$0f", digits.data());
}

/// Some drivers overflow on the way to it.
real tanhf(const real& x) { return real(expand("tanh(clamp($0, -15, 15))", x.text)); }

real log1pf(const real& x) {
  const real series = x * (1 - x * (0.5 - x * (1.0 / 3 - x / 4)));
  return real(expand("select(log(1 + $0), $1, abs($0) < 0.03)", x.text, series.text));
}

/// Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7.
real erff(const real& x) {
  const real t = 1 / (1 + 0.3275911 * fabsf(x));
  const real tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return call("sign", x) * (1 - tail * expf(-x * x));
}

real rounded_like(float16 /*any*/, const real& x) {
  return real(expand("unpack2x16float(pack2x16float(vec2f($0))).x", x.text));
}

real rounded_like(bfloat16 /*any*/, const real& x) {
  const integer bits(expand("bitcast<i32>($0)", x.text));
  return real(expand("bitcast<f32>($0)", ((bits + 0x7fff + (bits >> 16 & 1)) & -0x10000).text));
}

void print_pointwise_rows(formula_printer formula, const printed_row& y, std::span<const printed_operand> operands) {
  y.fill([&](const integer& column) {
    std::vector<real> values;
    for (const printed_operand& x : operands) values.push_back(x(x.rows == 1 ? 0 : y.row, x.columns == 1 ? 0 : column));
    return formula(values.data());
  });
}

void print_norm_then(rows_printer norm, int own, rows_printer outer, int position, const printed_row& y,
                     std::span<const printed_operand> operands) {
  printed_row inner = y;
  inner.fill = [&](const row_values& value) {
    std::vector<printed_operand> others(operands.begin() + own, operands.end());
    others.insert(
        others.begin() + position,
        {operands[0].rows, y.columns, [&](const integer& /*row*/, const integer& column) { return value(column); }});
    outer(y, others);
  };
  norm(inner, operands.first(own));
}

}  // namespace tgraph::webgpu::detail
