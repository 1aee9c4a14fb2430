#pragma once

#include <tgraph/formats/elements.hpp>

#include <concepts>
#include <string>
#include <utility>

// Numbers that print what is done with them as WGSL. So an op's one definition in C++ is its shader code too.
namespace tgraph::webgpu::detail {

/// Writes `let NAME = expression;` where the formula is being printed, and gives the name.
std::string name_of(const std::string& expression);

std::string float_literal(double value);

/// The result of a comparison. A formula that branches on it is run once for each way.
struct condition {
  std::string text;

  explicit operator bool() const;
};

/// Stands for an `int`.
struct integer {
  std::string text;

  explicit integer(const std::string& expression) : text(name_of(expression)) {}
  template <std::integral T>
  integer(T value) : text("i32(" + std::to_string(value) + ")") {}  // NOLINT(google-explicit-constructor)
};

/// Stands for a `float`.
struct real {
  static constexpr bool is_symbol = true;

  std::string text = "0f";

  real() = default;
  explicit real(const std::string& expression) : text(name_of(expression)) {}
  // NOLINTBEGIN(google-explicit-constructor)
  template <class T>
    requires std::is_arithmetic_v<T>
  real(T value) : text(float_literal(static_cast<double>(value))) {}
  real(const integer& value) : text("f32(" + value.text + ")") {}
  // NOLINTEND(google-explicit-constructor)
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and operators.
#define TGRAPH_BINARY(result, type, sign) \
  inline result operator sign(const type& a, const type& b) { return result{a.text + " " #sign " " + b.text}; }
#define TGRAPH_ARITHMETIC(type, sign) \
  TGRAPH_BINARY(type, type, sign)     \
  inline type& operator sign## = (type & a, const type& b) { return a = a sign b; }
#define TGRAPH_OPERATORS(type)                                                                                 \
  TGRAPH_ARITHMETIC(type, +)                                                                                   \
  TGRAPH_ARITHMETIC(type, -)                                                                                   \
  TGRAPH_ARITHMETIC(type, *)                                                                                   \
  TGRAPH_ARITHMETIC(type, /)                                                                                   \
  TGRAPH_BINARY(condition, type, <)                                                                            \
  TGRAPH_BINARY(condition, type, <=)                                                                           \
  TGRAPH_BINARY(condition, type, >)                                                                            \
  TGRAPH_BINARY(condition, type, >=)                                                                           \
  TGRAPH_BINARY(condition, type, ==) TGRAPH_BINARY(condition, type, !=) inline type operator-(const type& a) { \
    return type("-" + a.text);                                                                                 \
  }

TGRAPH_OPERATORS(real)
TGRAPH_OPERATORS(integer)
TGRAPH_ARITHMETIC(integer, %)
TGRAPH_ARITHMETIC(integer, &)
TGRAPH_ARITHMETIC(integer, |)

#undef TGRAPH_OPERATORS
#undef TGRAPH_ARITHMETIC
#undef TGRAPH_BINARY
// NOLINTEND(bugprone-macro-parentheses)

inline integer operator<<(const integer& a, int bits) { return integer(a.text + " << " + std::to_string(bits)); }
inline integer operator>>(const integer& a, int bits) { return integer(a.text + " >> " + std::to_string(bits)); }

template <std::same_as<real>... Rest> real call(const std::string& function, const real& first, const Rest&... rest) {
  return real((function + "(" + first.text + (std::string() + ... + (", " + rest.text))) + ")");
}

// The C library's functions, which a formula finds by its arguments.
inline real fabsf(const real& x) { return call("abs", x); }
inline real floorf(const real& x) { return call("floor", x); }
inline real ceilf(const real& x) { return call("ceil", x); }
inline real sqrtf(const real& x) { return call("sqrt", x); }
inline real expf(const real& x) { return call("exp", x); }
inline real exp2f(const real& x) { return call("exp2", x); }
inline real logf(const real& x) { return call("log", x); }
inline real log2f(const real& x) { return call("log2", x); }
inline real sinf(const real& x) { return call("sin", x); }
inline real cosf(const real& x) { return call("cos", x); }
inline real fminf(const real& a, const real& b) { return call("min", a, b); }
inline real fmaxf(const real& a, const real& b) { return call("max", a, b); }
inline real fmaf(const real& a, const real& b, const real& c) { return call("fma", a, b, c); }
real tanhf(const real& x);
real log1pf(const real& x);
real erff(const real& x);

inline integer to_index(const real& x) { return integer("i32(" + x.text + ")"); }

inline real inverse_root_of_mean(const real& squares, int count, const real& epsilon) {
  return call("inverseSqrt", squares / count + epsilon);
}

inline real rounded_like(float /*any*/, const real& x) { return x; }
inline real rounded_like(std::int32_t /*any*/, const real& x) { return to_index(x); }
real rounded_like(float16 any, const real& x);
real rounded_like(bfloat16 any, const real& x);

}  // namespace tgraph::webgpu::detail
