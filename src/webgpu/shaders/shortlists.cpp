#include "webgpu/shaders/shortlists.hpp"

#include <algorithm>
#include <bit>

#include "webgpu/shader.hpp"

namespace tgraph::webgpu::detail {
namespace {

constexpr int most_listed = 128;
constexpr std::size_t most_edits = 2048;
constexpr int header_words =
    8;  ///< k or 0, the vocabulary, where the edits start, their count, and where the mask starts or 0.

/// The top k all reach the kth highest of the threads' highest, and few others do. Edits are sorted by token.
constexpr std::string_view shortlist_functions = R"(
var<workgroup> highest: array<u32, 256>;
var<workgroup> bar: atomic<u32>;
var<workgroup> count: atomic<u32>;
var<workgroup> edited: array<atomic<u32>, 1024>;  // A bit for the ids of each remainder, to spare most the search.

// Bits that order as the floats do, with NaN last.
fn key_of(logit: f32) -> u32 {
  let bits = bitcast<u32>(logit);
  return select(select(bits | 0x80000000, ~bits, bits > 0x80000000), 0xffffffff, (bits & 0x7fffffff) > 0x7f800000);
}

fn changed(job: vec4u, mask: u32, id: u32, logit: f32) -> u32 {
  let key = key_of(logit);
  if (id >= job.y) { return 0; }
  if (key == 0xffffffff) { return key; }
  if (mask != 0 && ((${samples}(mask + id / 32) >> (id % 32)) & 1) == 0) { return 0; }
  if (job.w == 0 || ((atomicLoad(&edited[id / 32 % 1024]) >> (id % 32)) & 1) == 0) { return key; }
  var low = 0u;
  for (var high = job.w; high - low > 1;) {
    let middle = (low + high) / 2;
    if (${samples}(job.z + 3 * middle) <= id) { low = middle; } else { high = middle; }
  }
  if (${samples}(job.z + 3 * low) != id) { return key; }
  let penalty = bitcast<f32>(${samples}(job.z + 3 * low + 1));
  return key_of(select(logit * penalty, logit / penalty, logit > 0) + bitcast<f32>(${samples}(job.z + 3 * low + 2)));
}

fn keys_at(sample: u32, job: vec4u, mask: u32, id: u32) -> vec4u {
  let four = logits_four(sample, id);
  return vec4u(${keys});
}
)";

constexpr std::string_view shortlist_body = R"(
  let job = ${samples}_four(2 * group.x);
  let mask = ${samples}(8 * group.x + 4);
  if (job.x == 0) { return; }
  for (var i = thread; i < 1024; i += 256) { atomicStore(&edited[i], 0); }
  atomicStore(&bar, 0);
  atomicStore(&count, 0);
  workgroupBarrier();
  for (var i = thread; i < job.w; i += 256) {
    let id = ${samples}(job.z + 3 * i);
    atomicOr(&edited[id / 32 % 1024], 1u << (id % 32));
  }
  workgroupBarrier();
  var tops = vec4u();
  for (var id = 4 * thread; id < job.y; id += 4096) { ${maxima}}
  let own = max(max(tops.x, tops.y), max(tops.z, tops.w));
  highest[thread] = own;
  workgroupBarrier();
  var rank = 0u;
  for (var other = 0u; other < 256; other++) { rank += u32(highest[other] >= own); }
  if (rank >= job.x) { atomicMax(&bar, own); }
  workgroupBarrier();

  let least = max(atomicLoad(&bar), 0x00800000);  // Above minus infinity.
  if (own == 0xffffffff) { atomicAdd(&count, 512); }
  for (var id = 4 * thread; own >= least && id < job.y; id += 4096) {
    var keys = array(${keys});
    if (all(max(max(keys[0], keys[1]), max(keys[2], keys[3])) < vec4u(least))) { continue; }
    for (var i = 0u; i < 16; i++) {
      let key = keys[i / 4][i % 4];
      if (key < least) { continue; }
      let place = atomicAdd(&count, 1);
      if (place >= 511) { continue; }
      set_${lists}(1024 * group.x + 2 + 2 * place, id + i / 4 * 1024 + i % 4);
      set_${lists}(1024 * group.x + 3 + 2 * place, select(~key, key & 0x7fffffff, key >= 0x80000000));
    }
  }
  workgroupBarrier();
  if (thread == 0) { set_${lists}(1024 * group.x, atomicLoad(&count)); }
)";

}  // namespace

/// A workgroup for each sample.
void write_shortlists(schedule& to) {
  static_assert(sizeof(shortlist_sampler::shortlist) == 4096);
  const int vocabulary = to.model.info.vocabulary;
  to.reserve(samples_buffer,
             sizeof(int) * to.most_tokens() * (header_words + 3 * most_edits + divide_up(vocabulary, 32)));
  to.reserve(shortlists_buffer, sizeof(shortlist_sampler::shortlist) * to.most_tokens());
  shader code(to, 256);
  code.input("logits", {schedule::start_of<float>(logits_buffer), vocabulary, {}});
  const std::string samples = code.bind(samples_buffer);
  code.add(expand_named(shortlist_functions,
                        {{"samples", samples}, {"keys", unroll(4, "changed(job, mask, id + $0, four[$0]), ")}}));
  code.dispatch(expand_named(shortlist_body,
                             {{"samples", samples},
                              {"lists", code.bind_for_words(shortlists_buffer)},
                              {"maxima", unroll(4, "tops = max(tops, keys_at(group.x, job, mask, id + 1024 * $0)); ")},
                              {"keys", unroll(4, "keys_at(group.x, job, mask, id + 1024 * $0), ")}}),
                [](step_size own) { return grid{own.tokens}; });
}

bool shortlist_sampler::can_make(const sample_plan& plan) {
  return !plan.rule.on_host && !plan.is_scored && plan.rule.top_k > 0 && plan.rule.top_k <= most_listed &&
         plan.edits.size() <= most_edits;
}

std::span<const std::uint32_t> shortlist_sampler::encode(std::span<const sample_plan> samples) {
  using edit_words = std::array<std::uint32_t, 3>;
  lists_.resize(greater(lists_.size(), samples.size()));
  words_.assign(header_words * samples.size(), 0);
  for (const sample_plan& plan : samples) {
    if (!can_make(plan)) continue;
    const std::size_t first_edit = words_.size();
    const std::size_t first_mask = first_edit + 3 * plan.edits.size();
    const std::size_t header[] = {std::size_t{1} * plan.rule.top_k, std::size_t{1} * plan.rule.vocabulary, first_edit,
                                  plan.edits.size(), plan.mask.empty() ? 0 : first_mask};
    std::ranges::copy(header, &words_[header_words * (&plan - samples.data())]);
    edits_ = plan.edits;
    std::ranges::sort(edits_, {}, &logit_edit::id);
    for (const logit_edit& edit : edits_)
      for (const std::uint32_t word : std::bit_cast<edit_words>(edit)) words_.push_back(word);
    words_.insert(words_.end(), plan.mask.begin(), plan.mask.end());
  }
  return words_;
}

void shortlist_sampler::finish(int output, const sample_plan& plan, const shortlist& found, outcome& to) {
  to = {};
  if (!can_make(plan) || found.count == 0 || found.count > shortlist::most) return;
  std::vector<candidate>& list = lists_[output];
  list.assign(found.entries, found.entries + found.count);
  std::ranges::sort(list, [](const candidate& a, const candidate& b) {
    return a.logit != b.logit ? a.logit > b.logit : a.id < b.id;
  });
  list.resize(lesser<std::size_t>(list.size(), plan.rule.top_k));
  if (plan.rule.lists) {
    to.shortlist = list;
    return;
  }
  logits_.clear();
  for (const candidate& each : list) logits_.push_back(each.logit);
  to.id = list[host_.pick(plan.rule, logits_)].id;
}

}  // namespace tgraph::webgpu::detail
