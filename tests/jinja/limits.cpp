// tests/oracle/test_jinja.py compares the language itself with Jinja2.
#include "jinja/render.hpp"
#include "jinja/values/printing.hpp"

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "support/errors.hpp"

using namespace tgraph;
using namespace tgraph::detail;

namespace {

std::string run(const std::string& source, std::uint64_t steps = 100'000) {
  jinja::budget limits(steps, 1U << 20);
  return std::string(jinja::render(jinja::parse(source), {}, limits).bytes());
}

void check_refused(const std::string& source, const char* cause, std::uint64_t steps = 100'000) {
  CAPTURE(source.substr(0, 200));
  testing::check_error([&] { run(source, steps); }, {cause});
}

std::string times(int count, const std::string& unit) {
  std::string whole;
  while (count-- > 0) whole += unit;
  return whole;
}

/// Sets `ns.x` to `step` so many times.
std::string iterated(int count, const std::string& first, const std::string& step) {
  return "{% set ns = namespace(x=" + first + ") %}{% for i in range(" + std::to_string(count) + ") %}" +
         "{% set ns.x = " + step + " %}{% endfor %}";
}

}  // namespace

TEST_CASE("a template's steps are bounded") {
  check_refused("{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}", "steps");
  check_refused("{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}", "steps");
  check_refused("{% set s = 'a' * 99999 %}{% for i in range(999) %}{{ s.count('b') }}{% endfor %}", "steps");

  // These lists take little memory, but have 2^60 leaves.
  const std::string tree = iterated(60, "1", "[ns.x, ns.x]");
  check_refused(tree + "{{ ns.x }}", "steps");
  check_refused(tree + "{{ ns.x | tojson }}", "steps");
  check_refused(tree + "{% set first = ns.x %}" + tree + "{{ ns.x == first }}", "steps");
}

TEST_CASE("a template's memory and output are bounded") {
  check_refused(iterated(60, "'a'", "ns.x + ns.x"), "memory");
  check_refused(iterated(60, "[1]", "ns.x + ns.x"), "memory");
  check_refused("{% for i in range(9999) %}" + times(100, "word ") + "{% endfor %}", "memory");
  check_refused("{{ 'a' * 10 ** 12 }}", "longer than the limit");
  check_refused("{{ 'a'.center(10 ** 30) }}", "longer than the limit");
  check_refused("{{ 10 ** 99 }}", "128 bits");
  check_refused(times(1 << 18, "word "), "the limit is");
}

TEST_CASE("memory that a template has let go can be used again") {
  CHECK(run(iterated(2000, "''", "ns.x + 'ab'") + "{{ ns.x | length }}", 1'000'000) == "4000");
}

TEST_CASE("a template's depth is bounded") {
  for (const std::string& source :
       {"{{ " + times(9999, "(") + " }}", "{{ " + times(9999, "not ") + "1 }}", "{{ " + times(9999, "-") + "1 }}",
        "{{ 1" + times(9999, " + 1") + " }}", "{{ a" + times(9999, "|list") + " }}", times(9999, "{% if 1 %}"),
        std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
        std::string("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}"), iterated(999, "1", "[ns.x]")})
    check_refused(source, "deeper than the limit");
  testing::check_error([] { jinja::from_json(times(9999, "["), "tool"); }, {"tool", "deeper than the limit"});
}

TEST_CASE("what outlives its block is an error, and a namespace may hold itself") {
  check_refused(iterated(1, "1", "loop") + "{{ ns.x.index }}", "after the end of its block");
  CHECK(run(iterated(1, "1", "ns") + "{{ ns.x.x is sameas ns }}") == "True");
}
