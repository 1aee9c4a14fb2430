// A workgroup attends for up to four query heads of one token, over a split of its positions. It takes 128 at a time:
// first a thread scores one, and then it adds up 16 values of every sixteenth, under a running softmax of its own.
#include "webgpu/shaders/heads.hpp"

namespace tgraph::webgpu::detail {
namespace {

constexpr int most_splits = 32;

int splits_for(step_size own, int window) {
  const int depth = window > 0 ? lesser(window, own.depth) : own.depth;
  return own.is_short() ? lesser(divide_up(depth, 256), most_splits) : 1;
}

constexpr std::string_view attention_body = R"(
  let token = group.x;
  let first_head = group.y * heads_each;
  let cached_head = first_head / heads_a_key;
  let row = row_of(token);
  let end = row.index + 1 + select(0, row.later, sees_ahead);
  let start = select(0, row.index + 1 - window, window > 0 && row.index + 1 > window);
  let share = (end - start + groups.z - 1) / groups.z;
  let first = start + group.z * share;
  let last = min(end, first + share) - 1;

  let own_scale = scale * (1 + temperature * log(1 + f32(position_of(token, 0) / temperature_span)));
  for (var i = thread; i < heads_each * 4 * chunks; i += 128) {
    queries[i] = own_scale * prepared_four(token, first_head * 16 * chunks + 4 * i);
  }
  workgroupBarrier();

  let lane = thread % 16;
  var top = vec4f(no_score);  // A component for each head.
  var total = vec4f();
  var sums: array<array<array<vec4f, 4>, heads_each>, ${passes}>;
  for (var round = first; round <= last; round += 128) {
    let own = min(round + thread, last);
    let tile = keys_tile(row.sequence, cached_head, own);
    var score = vec4f();
${scoring}    if (softcap != 0) { score = softcap * tanh(clamp(score * inverse_softcap, vec4f(-15), vec4f(15))); }
    scores[thread] = select(vec4f(no_score), score, round + thread <= last);
    workgroupBarrier();

    var highest = top;
${raising}    let rescale = exp(top - highest);
    top = highest;
    total *= rescale;
${rescaling}${absorbing}    workgroupBarrier();
  }

  if (thread < 16) {
    scores[lane] = top;
    scores[16 + lane] = total;
  }
  workgroupBarrier();
  let sink = select(vec4f(no_score), max(vec4f(${sinks}), vec4f(no_score)), group.z == 0);
  var highest = sink;
  for (var i = 0u; i < 16; i++) { highest = max(highest, scores[i]); }
  var all = exp(sink - highest);
  for (var i = 0u; i < 16; i++) { all += scores[16 + i] * exp(scores[i] - highest); }
  let factor = exp(top - highest) / all;
${gathering})";

/// `gather` adds up the lanes' sums of 128 values of a head. A split's result is followed by its top score and its
/// total.
constexpr std::string_view attention_functions = R"(
const no_score = -3e38f;
var<workgroup> queries: array<vec4f, heads_each * 4 * chunks>;
var<workgroup> scores: array<vec4f, 128>;
var<workgroup> gathered: array<vec4f, 32 * 17>;

fn score_chunk(key: array<vec4f, 4>, place: u32) -> f32 { return ${products} 0; }
fn scaled(sums: array<vec4f, 4>, factor: f32) -> array<vec4f, 4> { return array(${scaled}); }
fn added(sums: array<vec4f, 4>, weight: f32, value: array<vec4f, 4>) -> array<vec4f, 4> { return array(${added}); }

fn gather(sums: array<vec4f, 4>, head: u32, first: u32, softmax: vec2f, group: vec3u, splits: u32, thread: u32) {
${stores}  workgroupBarrier();
  var sum = 0f;
  for (var i = 0u; i < 16; i++) { sum += gathered[thread / 4 * 17 + i][thread % 4]; }
  workgroupBarrier();
  if (rotation > 1) {
    gathered[thread].x = sum;
    workgroupBarrier();
    sum = 0;
    for (var i = 0u; i < rotation; i++) {
      let term = gathered[thread - thread % rotation + i].x * inverseSqrt(f32(rotation));
      sum += select(term, -term, countOneBits(i & thread) % 2 == 1);
    }
    workgroupBarrier();
  }
  let split = (head * splits + group.z) * (value_size + 2);
  if (first + thread < value_size) {
    if (splits == 1) { set_y(group.x, head * value_size + first + thread, sum); }
    else { set_partial(group.x, split + first + thread, sum); }
  }
  if (splits > 1 && first == 0 && thread < 2) { set_partial(group.x, split + value_size + thread, softmax[thread]); }
}
)";

struct attention_buffers {
  output_view queries;
  output_view partials;
};

void declare_settings(shader& code, const attention_core& core) {
  code.constant("chunks", divide_up(core.keys.head_size, 16));
  code.constant("value_size", core.value_size);
  code.constant("rotation", core.values.rotation);
  code.constant("heads_a_key", core.group);
  code.constant("sees_ahead", core.sees_ahead);
  code.constant("window", core.window);
  code.constant("scale", core.scale);
  code.constant("temperature", core.temperature);
  code.constant("temperature_span", core.temperature_span);
  code.constant("softcap", core.softcap);
  code.constant("inverse_softcap", core.softcap != 0 ? 1 / core.softcap : 0);
}

void attend(schedule& to, const attention_stage& stage, const attention_buffers& scratch, int heads_each,
            bool is_short) {
  const attention_core& core = stage.core;
  const int value_chunks = divide_up(core.value_size, 16);
  const int passes = divide_up(value_chunks, 8);
  shader code(to, 128);
  code.use_rows();
  declare_settings(code, core);
  code.constant("heads_each", heads_each);
  declare_cache(code, "keys", core.keys);
  declare_cache(code, "values", core.values);
  code.input("prepared", {scratch.queries.data, scratch.queries.token_stride, {}});
  code.input("sinks", core.sinks);
  code.output("y", core.y);
  code.output("partial", scratch.partials);
  code.add(
      expand_named(attention_functions,
                   {{"products", unroll(4, "dot(key[$0], queries[place + $0]) + ")},
                    {"scaled", unroll(4, "sums[$0] * factor, ")},
                    {"added", unroll(4, "fma(vec4f(weight), value[$0], sums[$0]), ")},
                    {"stores", unroll(4, "  gathered[(thread / 16 * 4 + $0) * 17 + thread % 16] = sums[$0];\n")}}));

  const auto for_each_head = [&](std::string_view body) { return code.repeat("h", heads_each, body); };
  const auto for_each_sum = [&](std::string_view body) { return code.repeat("part", passes, for_each_head(body)); };
  const std::string scoring = code.repeat(
      "chunk", divide_up(core.keys.head_size, 16),
      "let key = keys(tile, own, chunk);\n" + for_each_head("score[h] += score_chunk(key, 4 * (h * chunks + chunk));"));
  const std::string adding =
      code.repeat("part", passes,
                  expand("let value = values(tile, index, min(8 * part + thread / 16, $0));\n", value_chunks - 1) +
                      for_each_head("sums[part][h] = added(sums[part][h], weight[h], value);"));
  // Past the end it reads the last position again, with no weight, so that no read waits for a branch.
  const std::string absorbing = code.repeat("n", 8, R"(
      let index = min(round + 16 * n + lane, last);
      let tile = values_tile(row.sequence, cached_head, index);
      let weight = select(vec4f(), exp(scores[16 * n + lane] - top), round + 16 * n + lane <= last);
      total += weight;
)" + adding);
  code.dispatch(
      expand_named(
          attention_body,
          {{"passes", passes},
           {"scoring", scoring},
           {"raising", code.repeat("n", 8, "highest = max(highest, scores[16 * n + lane]);")},
           {"rescaling", for_each_sum("sums[part][h] = scaled(sums[part][h], rescale[h]);")},
           {"absorbing", absorbing},
           {"sinks", unroll(4, "sinks(token, first_head + $0 % heads_each), ")},
           {"gathering",
            for_each_sum("gather(scaled(sums[part][h], factor[h]), first_head + h, 128 * part, vec2f(highest[h], "
                         "all[h]), group, groups.z, thread);")}}),
      [is_short, window = core.window, groups = stage.queries.shape.rows / heads_each](step_size own) {
        return grid{own.is_short() == is_short ? own.tokens : 0, groups, splits_for(own, window)};
      });
}

/// The number of splits comes as the grid's depth, of which only the first layer works.
void merge_splits(schedule& to, const attention_stage& stage, const output_view& partials) {
  shader code(to, 128);
  code.constant("value_size", stage.core.value_size);
  code.input("partial", {partials.data, partials.token_stride, {}});
  code.output("y", stage.core.y);
  code.dispatch(R"(
  if (group.z > 0) { return; }
  let first = group.y * groups.z * (value_size + 2);
  var top = -3e38f;
  for (var split = 0u; split < groups.z; split++) {
    top = max(top, partial(group.x, first + split * (value_size + 2) + value_size));
  }
  for (var i = thread; i < value_size; i += 128) {
    var sums = vec2f();
    for (var split = 0u; split < groups.z; split++) {
      let own = first + split * (value_size + 2);
      let weight = exp(partial(group.x, own + value_size) - top) * partial(group.x, own + value_size + 1);
      sums += weight * vec2f(partial(group.x, own + i), 1);
    }
    set_y(group.x, group.y * value_size + i, sums.x / sums.y);
  }
)",
                [window = stage.core.window, heads = stage.queries.shape.rows](step_size own) {
                  const int splits = splits_for(own, window);
                  return grid{splits > 1 ? own.tokens : 0, heads, splits};
                });
}

}  // namespace

void write(schedule& to, const attention_stage& stage) {
  const attention_core& core = stage.core;
  const auto [size, heads] = stage.queries.shape;
  const attention_buffers scratch{
      {schedule::start_of<float>(inputs_buffer), heads * round_up(size, 16), false},
      {schedule::start_of<float>(partials_buffer), heads * most_splits * (core.value_size + 2), false}};
  to.reserve(inputs_buffer, sizeof(float) * to.most_tokens() * scratch.queries.token_stride);
  to.reserve(partials_buffer,
             sizeof(float) * lesser(to.most_tokens(), most_decode_tokens) * scratch.partials.token_stride);

  std::vector<heads_stage> all = stage.stores;
  all.push_back(stage.queries);
  all.back().to = scratch.queries;
  all.back().rotation = core.keys.rotation;
  write_heads(to, all);

  // A short step needs the workgroups, and a long one needs to read the cache less often.
  attend(to, stage, scratch, 1, true);
  merge_splits(to, stage, scratch.partials);
  int heads_each = 4;
  while (core.group % heads_each != 0 || (heads_each > 1 && heads_each * size > 512)) --heads_each;
  if (!to.largest_step().is_short()) attend(to, stage, scratch, heads_each, false);
}

}  // namespace tgraph::webgpu::detail
