#include <tgraph/io/sequence_file.hpp>
#include <tgraph/models/stock.hpp>

#include <catch2/generators/catch_generators.hpp>
#include <tuple>

#include "io/files.hpp"
#include "support/cases/requests.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

model load_to_save(cache_kind kind, options wanted = {}) {
  wanted.device = device::cpu;
  wanted.threads = 1;
  return load(served_file(kind), wanted);
}

sequence sequence_of(model loaded, int tokens) {
  sequence text = loaded.start();
  text.feed(served_tokens(tokens, 1));
  return text;
}

/// How many tokens had to be computed again.
int check_goes_on(model& loaded, sequence& restored, cache_kind kind, double tolerance = 2e-3) {
  const int before = detail::model_access::feeder_of(loaded).sequences().uncached(0);
  const std::span<const float> logits = restored.feed(7);
  lone_runner(load_to_save(kind), tolerance).check_logits(restored.tokens(), logits);
  return before;
}

}  // namespace

// Each file was written while its version was the newest, and must never be written again.
TEST_CASE("sequences of every format version are restored with their caches") {
  using std::tuple;
  const auto [kind, type, name] = GENERATE(tuple(cache_kind::windowed, cache_type::f16, "windowed-v1.seq"),
                                           tuple(cache_kind::recurrent, cache_type::f16, "recurrent-v1.seq"),
                                           tuple(cache_kind::windowed, cache_type::q8_0, "q8_0-v1.seq"),
                                           tuple(cache_kind::windowed, cache_type::q8_0, "q8_0-v2.seq"),
                                           tuple(cache_kind::windowed, cache_type::q4_0, "q4_0-v2.seq"));
  INFO(name);
  model loaded = load_to_save(kind, {.cache_type = type});
  sequence restored = restore_sequence(loaded, std::filesystem::path(__FILE__).parent_path() / "saved" / name);
  CHECK(std::ranges::equal(restored.tokens(), served_tokens(45, 1)));
  CHECK(check_goes_on(loaded, restored, kind,
                      type == cache_type::f16    ? 2e-3
                      : type == cache_type::q8_0 ? 0.05
                                                 : 0.5) == 0);
}

TEST_CASE("a sequence is computed again where its cache does not fit, and otherwise not") {
  const cache_kind kind = GENERATE(cache_kind::windowed, cache_kind::recurrent);
  const std::vector<std::uint8_t> saved = sequence_of(load_to_save(kind), 100).save();
  const auto computed_under = [&](const options& wanted, double tolerance) {
    model other = load_to_save(kind, wanted);
    sequence restored = other.restore(saved);
    return check_goes_on(other, restored, kind, tolerance);
  };
  CHECK(computed_under({.cache_type = cache_type::q8_0}, 0.1) == 100);
  CHECK(computed_under({.split = {1, 1}}, 2e-3) == 100);
  CHECK(computed_under({.batch = 8, .split = {1, 1}, .split_mode = split_mode::layer}, 2e-3) == 0);
}

TEST_CASE("embeddings and positions are saved, and are refused where they would be lost") {
  model loaded = load_to_save(cache_kind::dense, {.sequences = 2});
  sequence text = sequence_of(loaded, 3);
  const std::vector<float> embeddings(2 * loaded.info().embedding_size, 0.5F);
  const position places[] = {{3, 9, 4, 0}, {20, 3, 3, 0}};
  loaded.feed({.target = &text, .embeddings = embeddings, .positions = places});
  const std::vector<std::uint8_t> saved = text.save();
  const std::span<const float> got = loaded.restore(saved).feed(1);
  const std::vector<float> restored(got.begin(), got.end());
  CHECK(std::ranges::equal(restored, text.feed(1)));
  check_failure([&] { load_to_save(cache_kind::dense, {.cache_type = cache_type::q8_0}).restore(saved); },
                error_kind::bad_file, {"another cache type", "embeddings"});
}

TEST_CASE("a saved sequence holds nothing that another left in its pages") {
  const cache_kind kind = GENERATE(cache_kind::windowed, cache_kind::recurrent);
  model used = load_to_save(kind, {.snapshots = 3});
  used.start().feed(served_tokens(200, 2));
  const int tokens = GENERATE(1, 70);
  CHECK((sequence_of(used, tokens).save() == sequence_of(load_to_save(kind), tokens).save()));
}

TEST_CASE("another model's sequence, and a damaged one, are refused") {
  model loaded = load_to_save(cache_kind::dense);
  const std::vector<std::uint8_t> saved = sequence_of(loaded, 5).save();
  const auto refuses = [&](model& by, std::span<const std::uint8_t> bytes, const char* phrase) {
    check_failure([&] { by.restore(bytes); }, error_kind::bad_file, {phrase});
  };
  for (std::size_t place = 0; place < saved.size(); place += place < 100 ? 1 : 37) {
    std::vector<std::uint8_t> changed = saved;
    changed[place] ^= 1 << place % 8;
    refuses(loaded, changed, place < 8 ? "not a saved sequence" : place < 12 ? "format version" : "damaged");
    refuses(loaded, std::span(saved).first(place), place < 64 ? "not a saved sequence" : "cut short");
  }
  checkpoint tuned = served_file(cache_kind::dense);
  tuned.add_floats("blk.1.ffn_norm.weight", std::vector<float>(32, 1));
  model other = load(tuned, {.device = device::cpu});
  refuses(other, saved, "another model");
  check_failure([&] { load_to_save(cache_kind::dense, {.context = 4}).restore(saved); }, error_kind::context_full,
                {"5 tokens", "context of 4"});
  check_no_page_leaks(loaded);
}

TEST_CASE("a sequence's file replaces only another, and leaves nothing behind if it fails") {
  const temporary_folder folder;
  const std::filesystem::path path = folder.write("chat.seq", "");
  model loaded = load_to_save(cache_kind::dense);
  save_sequence(sequence_of(loaded, 5), path);
  std::filesystem::create_symlink(path, path.parent_path() / "link");
  save_sequence(sequence_of(loaded, 9), path.parent_path() / "link");
  CHECK(restore_sequence(loaded, path).size() == 9);

  const std::filesystem::path notes = folder.write("notes.txt", "mine");
  check_failure([&] { save_sequence(loaded.start(), notes); }, error_kind::bad_file, {"notes.txt", "not replaced"});
  check_failure([&] { restore_sequence(loaded, notes); }, error_kind::bad_file, {"notes.txt", "not a saved sequence"});
  check_failure([&] { save_sequence(loaded.start(), path.parent_path() / "no" / "x"); }, error_kind::bad_file,
                {"cannot write"});
  CHECK(std::filesystem::file_size(notes) == 4);
  CHECK(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}) == 3);
}
