#include <tgraph/formats/tile.hpp>
#include <tgraph/io/gguf.hpp>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdlib>
#include <set>

#include "support/reference.hpp"

using namespace tgraph;
using namespace tgraph::testing;
namespace formats = detail::formats;

namespace {

/// `tile<Format>` without its type, so that the checks compile once.
struct tiling {
  int bytes = 0;
  std::uint32_t (*pack)(const formats::tile_source&, int) = nullptr;
  float (*value)(const detail::byte*, int, int) = nullptr;

  explicit tiling(format_id format) {
    formats::supported::visit(format, [this]<class Format>(Format) {
      bytes = formats::tile<Format>::bytes;
      pack = formats::tile<Format>::pack;
      value = formats::tile<Format>::value;
    });
  }
};

int wrong_values_in_tile(const stored_tensor& matrix, int top, int left) {
  const tiling tile(matrix.format);
  const format_info& info = *find_format(matrix.format);
  const formats::tile_source source{matrix.row(top) + left / info.block_values * info.block_bytes, matrix.row_bytes(),
                                    static_cast<int>(matrix.rows()) - top, static_cast<int>(matrix.columns()) - left};
  std::vector<std::uint32_t> words(tile.bytes / 4);
  for (int i = 0; i < std::ssize(words); ++i) words[i] = tile.pack(source, i);

  int wrong = 0;
  for (int y = 0; y < formats::tile_rows; ++y) {
    std::vector<float> wanted = y < source.rows ? decoded_row(matrix, top + y) : std::vector<float>();
    wanted.resize(left + formats::tile_columns);
    for (int x = 0; x < formats::tile_columns; ++x)
      wrong += tile.value(reinterpret_cast<const detail::byte*>(words.data()), y, x) != wanted[left + x];
  }
  return wrong;
}

}  // namespace

TEST_CASE("every format decodes as the conformance cases say") {
  const char* folder = std::getenv("TGRAPH_CONFORMANCE_DIR");
  if (folder == nullptr || *folder == '\0') SKIP("TGRAPH_CONFORMANCE_DIR is not set");
  const checkpoint cases = read_gguf(detail::concatenate(folder, "/ops/dequant.gguf"));
  std::set<format_id> covered{format_id::f32};
  for (const std::string& name : cases.metadata.at("cases").strings) {
    INFO(name);
    const auto all_values = [&](const char* role) {
      stored_tensor flat = cases.tensors.at(name + role);
      flat.extents = {flat.columns() * flat.rows(), 1, 1, 1};
      covered.insert(flat.format);
      return reference::row_of(flat);
    };
    CHECK(nmse(all_values(".x"), all_values(".out")) <= cases.number(name + ".max_nmse"));
  }
  CHECK(covered.size() >= 16);  // tests/oracle/test_formats.py runs this again, with cases of the others.
}

TEST_CASE("tiles hold every value, and zeros in their padding") {
  for (const format_id format : supported_formats) {
    const int block = find_format(format)->block_values;
    for (const int columns : {block, 512, 256 + 37 * block}) {
      INFO(name_of(format) << ", " << columns << " columns");
      synthetic made;
      made.add_random("matrix", columns, 27, format);
      std::size_t tiles = 0;
      for (int top = 0; top < 27; top += formats::tile_rows)
        for (int left = 0; left < columns; left += formats::tile_columns, ++tiles)
          CHECK(wrong_values_in_tile(made.file.tensors.at("matrix"), top, left) == 0);
      CHECK(formats::tiled_bytes(format, 27, columns) == tiles * tiling(format).bytes);
      CHECK(tiling(format).bytes % 16 == 0);
    }
  }
}

TEST_CASE("a tile is about as large as its blocks in the file") {
  for (const format_id format : supported_formats) {
    INFO(name_of(format));
    const format_info& info = *find_format(format);
    const int in_file = formats::tile_rows * formats::tile_columns / info.block_values * info.block_bytes;
    const bool widens_scales = format == format_id::iq4_xs || format == format_id::mxfp4;
    CHECK(tiling(format).bytes <= in_file * (widens_scales ? 1.08 : 1.04));
  }
}

TEST_CASE("every finite half widens to its value, and floats round to the nearest, ties to even") {
  const auto exact = [](int bits) {
    return bits < 1024 ? std::ldexp(static_cast<float>(bits), -24)
                       : std::ldexp(static_cast<float>(1024 + bits % 1024), bits / 1024 - 25);
  };
  int wrong = 0;
  for (const int sign_bit : {0, 0x8000})
    for (int magnitude = 0; magnitude < 0x7c00; ++magnitude) {
      const float sign = sign_bit == 0 ? 1 : -1;
      const int bits = sign_bit | magnitude;
      const float middle = sign * (exact(magnitude) + exact(magnitude + 1)) / 2;
      wrong += detail::bits_of(detail::widen_half(bits)) != detail::bits_of(sign * exact(magnitude));
      wrong += detail::narrow_to_half(sign * exact(magnitude)) != bits;
      wrong += detail::narrow_to_half(std::nextafter(middle, 0.0F)) != bits;
      wrong += detail::narrow_to_half(middle) != bits + bits % 2;
      wrong += detail::narrow_to_half(std::nextafter(middle, 2 * middle)) != bits + 1;
    }
  CHECK(wrong == 0);
}

TEST_CASE("halves keep infinities and NaN, and clamping keeps only NaN") {
  CHECK(detail::widen_half(0xfc00) == -INFINITY);
  CHECK(detail::narrow_to_half(1e30F) == 0x7c00);
  CHECK(std::isnan(detail::widen_half(detail::narrow_to_half(NAN))));
  CHECK(detail::clamp_to_half(-INFINITY) == -65504);
  CHECK(detail::clamp_to_half(1e6F) == 65504);
  CHECK(std::isnan(detail::clamp_to_half(NAN)));
}

TEST_CASE("every E4M3 code widens to its value, and floats round to the nearest, ties to even") {
  const auto exact = [](int code) {
    return code < 8 ? std::ldexp(static_cast<float>(code), -9)
                    : std::ldexp(static_cast<float>(8 + code % 8), code / 8 - 10);
  };
  for (const int sign_bit : {0, 128})
    for (int code = 0; code < 127; ++code) {
      CAPTURE(sign_bit, code);
      const float sign = sign_bit == 0 ? 1 : -1;
      const float middle = sign * (exact(code) + exact(code + 1)) / 2;
      REQUIRE(formats::widen_e4m3(static_cast<std::uint8_t>(sign_bit | code)) == sign * exact(code));
      REQUIRE(formats::narrow_to_e4m3(sign * exact(code)) == (sign_bit | code));
      REQUIRE(formats::narrow_to_e4m3(middle) == (sign_bit | (code + code % 2)));
      REQUIRE(formats::narrow_to_e4m3(std::nextafter(middle, sign * 1e9F)) == (sign_bit | std::min(code + 1, 126)));
    }
}
