#include "webgpu/shaders/heads.hpp"

#include <cmath>

#include "webgpu/weights/decoder.hpp"

namespace tgraph::webgpu::detail {
namespace {

std::string print_step(shader& code, const std::string& name, const step_parameters<ops::rms_norm>& norm, int size) {
  code.use_reductions();
  code.input(name, {norm.gain, 0, {}});
  return expand(R"(  {
    var squares = 0f;
    for (var i = thread; i < $1; i += 64) { squares += head[i] * head[i]; }
    let scale = inverseSqrt(workgroup_sum(thread, squares) / $1 + $2);
    for (var i = thread; i < $1; i += 64) { head[i] *= scale * $0(0, i); }
  }
)",
                name, size, float_literal(norm.epsilon));
}

std::string print_step(shader& code, const std::string& name, const step_parameters<ops::leading_rms_norm>& norm,
                       int /*size*/) {
  return print_step(code, name, static_cast<const step_parameters<ops::rms_norm>&>(norm), norm.size);
}

/// WGSL has no doubles. So a pair's turns for each position are a fraction of 64 bits, whose whole turns overflow away.
std::vector<std::uint32_t> rates_of(const schedule& step, const step_parameters<ops::any_rope>& rope) {
  std::vector<std::uint32_t> words;
  for (int pair = 0; pair < rope.pairs; ++pair) {
    const rope_pair own = step.on_host(rope.table)[pair];
    const float factor = rope.factors != nullptr ? step.on_host(rope.factors)[pair] : 1;
    for (const float divisor : {factor, factor * own.long_divisor}) {
      const double turns = own.turns / divisor;
      const auto rate =
          std::isfinite(turns) ? static_cast<std::uint64_t>(std::ldexp(turns - std::floor(turns), 63)) << 1 : 0;
      words.insert(words.end(), {static_cast<std::uint32_t>(rate >> 32), static_cast<std::uint32_t>(rate),
                                 static_cast<std::uint32_t>(own.axis), 0});
    }
  }
  return words;
}

std::string print_step(shader& code, const std::string& /*name*/, const step_parameters<ops::any_rope>& rope,
                       int /*size*/) {
  return expand_named(R"(  for (var pair = thread; pair < ${pairs}; pair += 64) {
    let rate = ${constants}_four(${rates} + 2 * pair + u32(row.is_long));
    let position = position_of(token, rate.z);
    let turns = position * rate.x + u32(f32(position) * f32(rate.y) * 0x1p-32f);
    let angle = f32(bitcast<i32>(turns)) * (6.283185307179586 * 0x1p-32 * ${sign});
    let turn = ${magnitude} * vec2f(cos(angle), sin(angle));
    let own = ${first_pair} + pair;
    let places = select(vec2u(2 * own, 2 * own + 1), vec2u(own, own + ${distant_pairs}), own < ${distant_pairs});
    let x = vec2f(head[places.x], head[places.y]);
    head[places.x] = x.x * turn.x - x.y * turn.y;
    head[places.y] = x.x * turn.y + x.y * turn.x;
  }
)",
                      {{"constants", code.bind(constants_buffer)},
                       {"rates", code.argument(code.step.add_constants(rates_of(code.step, rope)) / 4)},
                       {"pairs", rope.pairs},
                       {"first_pair", rope.first_pair},
                       {"distant_pairs", rope.distant_pairs},
                       {"sign", rope.sign},
                       {"magnitude", float_literal(rope.magnitude)}});
}

std::string print_rotation(int size, int rotation) {
  if (rotation == 1) return {};
  return expand(R"(  for (var stride = 1u; stride < $1; stride *= 2) {
    for (var pair = thread; pair < $0 / 2; pair += 64) {
      let i = 2 * pair - pair % stride;
      let x = vec2f(head[i], head[i + stride]) * sqrt(0.5);
      head[i] = x.x + x.y;
      head[i + stride] = x.x - x.y;
    }
    workgroupBarrier();
  }
)",
                size, rotation);
}

/// The scale of a block, and the factor that gives its levels.
constexpr std::string_view fit_block = R"(
fn levels_at(i: u32, factor: f32) -> vec4f { return clamp(round(four_at(i) * factor), vec4f(-$0), vec4f($0 - 1)); }
fn fit_block(first: u32) -> vec2f {
  var most = vec4f();
  var least = vec4f();
  for (var i = first; i < first + 32; i += 4) {
    most = max(most, four_at(i));
    least = min(least, four_at(i));
  }
  let top = max(max(most.x, most.y), max(max(most.z, most.w), 1e-30));
  let bottom = min(min(least.x, least.y), min(least.z, least.w));
  var best = vec3f();  // The last is what it explains of the squares.
  for (var trial = 0; trial < $1; trial++) {
    let factor = array($2)[trial] / select(bottom, top, top >= -bottom);
    var sums = vec2f();
    for (var i = first; i < first + 32; i += 4) {
      let levels = levels_at(i, factor);
      sums += vec2f(dot(levels, four_at(i)), dot(levels, levels));
    }
    let scale = sums.x / max(sums.y, 1);
    if (scale * sums.x > best.z) { best = vec3f(scale, factor, scale * sums.x); }
  }
  return best.xy;
}
)";

/// The same two functions for FP8, whose levels are the codes.
constexpr const char* fit_fp8_block = R"(
fn levels_at(i: u32, factor: f32) -> vec4f {
  let sizes = min(abs(four_at(i)) * factor, vec4f(448));
  let bits = bitcast<vec4u>(sizes);
  let normal = (bits - (120u << 23) + 0x7ffff + ((bits >> vec4u(20)) & vec4u(1))) >> vec4u(20);
  return select(vec4f(normal), round(512 * sizes), sizes < vec4f(0x1p-6f)) + select(vec4f(), vec4f(128), four_at(i) < vec4f());
}
fn fit_block(first: u32) -> vec2f {
  var most = vec4f(1e-30);
  for (var i = first; i < first + 32; i += 4) { most = max(most, abs(four_at(i))); }
  let top = max(max(most.x, most.y), max(most.z, most.w));
  return vec2f(top / $0, 448 / top);
}
)";

void declare_tiles(shader& code, std::string_view name, const cache_view& cache) {
  code.add(R"(
fn $0_tile(sequence: u32, head: u32, index: u32) -> u32 {
  return ((page_table(sequence, $1 + index / 64) * $2 + head) * 4 + index / 16 % 4) * $3;
}
)",
           name, code.argument(cache.table_offset), cache.heads, tile_vectors(cache));
}

/// Queries that go to attention are padded, as keys are.
std::string print_store(shader& code, const std::string& name, const output_view& y, int size) {
  code.output(name, y);
  return expand("  for (var i = thread; i < $1; i += 64) { set_$0(token, index * $1 + i, head[i]); }\n", name,
                code.step.place_of(y.data).buffer == inputs_buffer ? round_up(size, 16) : size);
}

std::string print_store(shader& code, const std::string& name, const cache_view& cache, int size) {
  const int buffer = code.step.place_of(cache.data).buffer;
  declare_tiles(code, name + "_cache", cache);
  code.add_once(R"(
fn four_at(i: u32) -> vec4f {
  let values = vec4f(head[i], head[i + 1], head[i + 2], head[i + 3]);
  let is_nan = (bitcast<vec4u>(values) & vec4u(0x7fffffff)) > vec4u(0x7f800000);
  return select(clamp(values, vec4f(-65504), vec4f(65504)), values, is_nan);
}
)");
  const std::string tile = expand("  let tile = $0_cache_tile(row.sequence, index, row.index);\n", name);
  if (cache.type == cache_type::f16)
    return tile + expand(R"(  for (var i = thread; i < $1; i += 64) {
    let a = four_at(8 * i);
    let b = four_at(8 * i + 4);
    set_$0_four(tile + 16 * i + row.index % 16,
                vec4u(pack2x16float(a.xy), pack2x16float(a.zw), pack2x16float(b.xy), pack2x16float(b.zw)));
  }
)",
                         code.bind_for_vectors(buffer), round_up(size, 16) / 8);
  std::string extremes;
  for (int trial = 0; trial < cache_scale_trials; ++trial)
    extremes += float_literal(extreme_level(cache.type, trial)) + ", ";
  code.add_once(cache.type == cache_type::fp8
                    ? expand(fit_fp8_block, float_literal(largest_fp8_level))
                    : expand(fit_block, float_literal(cache_level_bound(cache.type)), cache_scale_trials, extremes));
  return tile + expand(R"(  if (2 * thread < $1) {
    var scales = vec2f();
    for (var half = 0u; half < min(2, $1 - 2 * thread); half++) {
      let block = 2 * thread + half;
      let fit = fit_block(32 * block);
      scales[half] = fit.x;
      for (var i = 0u; i < 4 * $2; i++) {
        let low = levels_at(32 * block + 4 * i, fit.y);
        let bytes = $3;
        set_$0(4 * (tile + 16 * ($2 * block + i / 4) + row.index % 16) + i % 4, pack4x8unorm(bytes / 255));
      }
    }
    set_$0(4 * (tile + 16 * $2 * $1) + 16 * thread + row.index % 16, pack2x16float(scales));
  }
)",
                       code.bind_for_words(buffer), divide_up(size, 32), code_vectors(cache),
                       cache.type == cache_type::q4_0 ? "low + 8 + 16 * (levels_at(32 * block + 4 * i + 16, fit.y) + 8)"
                                                      : "select(low, low + 256, low < vec4f())");
}

}  // namespace

void declare_cache(shader& code, std::string_view name, const cache_view& cache) {
  const int blocks = divide_up(cache.head_size, 32);

  const int buffer = code.step.place_of(cache.data).buffer;
  declare_tiles(code, name, cache);
  if (cache.type == cache_type::f16)
    return code.add(
        R"(
fn $0(tile: u32, index: u32, chunk: u32) -> array<vec4f, 4> {
  let low = $1_halves(tile + 32 * chunk + index % 16);
  let high = $1_halves(tile + 32 * chunk + 16 + index % 16);
  return array(low[0], low[1], high[0], high[1]);
}
)",
        name, code.bind_halves(buffer));
  const char* levels = cache.type == cache_type::q4_0
                           ? "(vec4f(unpack4xI8((codes[$0] >> (4 * (chunk % 2))) & 0x0f0f0f0f)) - 8) * scale, "
                       : cache.type == cache_type::fp8 ? "widen_e4m3(codes[$0]) * (scale / 256), "
                                                       : "vec4f(unpack4xI8(codes[$0])) * scale, ";
  if (cache.type == cache_type::fp8) declare_e4m3(code);
  code.add(R"(
fn $0(tile: u32, index: u32, chunk: u32) -> array<vec4f, 4> {
  let codes = $1_four(tile + 16 * (chunk * $4 / 2) + index % 16);
  let scale = unpack2x16float($1(4 * (tile + $2) + 16 * (chunk / 4) + index % 16))[chunk / 2 % 2];
  return array($3);
}
)",
           name, code.bind(buffer), 16 * code_vectors(cache) * blocks, unroll(4, levels), code_vectors(cache));
}

/// A workgroup for each head, which it keeps in its memory, padded with zeros.
void write_heads(schedule& to, std::span<const heads_stage> stages) {
  shader code(to, 64);
  code.use_rows();
  std::string body = "\n";
  int heads = 0;
  int widest = 0;
  for (const heads_stage& stage : stages) {
    const int size = stage.shape.columns;
    const std::string name = expand("heads$0", &stage - stages.data());
    code.input(name + "_x", stage.x);
    std::string steps;
    for (const head_step& step : stage.steps) {
      const std::string own = expand("$0_step$1", name, &step - stage.steps.data());
      steps += std::visit([&](const auto& one) { return print_step(code, own, one, size); }, step) +
               "  workgroupBarrier();\n";
    }
    code.add(R"(
fn $0(token: u32, index: u32, thread: u32) {
  let row = row_of(token);
  for (var i = thread; i < ($1 + 63) / 64 * 64; i += 64) { head[i] = select(0, $0_x(token, index * $1 + i), i < $1); }
  workgroupBarrier();
$2$3}
)",
             name, size, steps + print_rotation(size, stage.rotation),
             std::visit([&](const auto& place) { return print_store(code, name, place, size); }, stage.to));
    body += expand("  if (group.y < $0) { $1(group.x, group.y - $2, thread); return; }\n", heads + stage.shape.rows,
                   name, heads);
    heads += stage.shape.rows;
    widest = greater(widest, size);
  }
  to.require_of_op(widest <= 3072, "its heads have over 3,072 values");
  code.add("var<workgroup> head: array<f32, $0>;\n", round_up(widest, 64));
  code.dispatch(body, [heads](step_size own) { return grid{own.tokens, heads}; });
}

void write(schedule& to, const heads_stage& stage) { write_heads(to, {&stage, 1}); }

}  // namespace tgraph::webgpu::detail
