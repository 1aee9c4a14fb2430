#include <cstring>
#include <vector>

#include "exercise.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

/// The input is laid over a good sequence, whose checksum is then mended, or nothing would get past that.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static model loaded = load(synthetic_llama({.layers = 1}).file, {.device = device::cpu, .context = 70, .threads = 1});
  static const std::vector<std::uint8_t> good = [] {
    sequence text = loaded.start();
    text.feed({1, 2});
    return text.save();
  }();
  std::vector<std::uint8_t> saved = good;
  saved.resize(std::max(saved.size(), size));
  for (std::size_t i = 0; i < size; ++i) saved[i] ^= data[i];
  const std::span body = std::span(saved).first(saved.size() - 8);
  const std::uint64_t checksum = detail::running_hash().add(body).value();
  std::memcpy(body.data() + body.size(), &checksum, 8);

  allowing_errors([&] { loaded.restore({data, size}); });
  return allowing_errors([&] { loaded.restore(saved).feed(1); });
}
