#pragma once

#include <cstdint>
#include <string_view>

namespace tgraph {

/// How a tensor's values are stored. The numbers are GGUF's type ids, but for FP8, which GGUF lacks.
enum class format_id : std::uint32_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  i32 = 26,
  i64 = 27,
  iq1_m = 29,
  bf16 = 30,
  tq1_0 = 34,
  tq2_0 = 35,
  mxfp4 = 39,
  nvfp4 = 40,
  q1_0 = 41,
  q2_0 = 42,
  fp8 = 0x384650,
};

/// A row is a whole number of blocks.
struct format_info {
  format_id id;
  std::string_view name;
  int block_values;
  int block_bytes;

  /// Whether its values are whole numbers under scales, which can meet inputs that are rounded to bytes.
  constexpr bool has_integer_codes() const { return block_values > 1 && id != format_id::fp8; }
};

namespace detail {

// Every type that GGUF defines, so that one we cannot compute with is still refused by its name.
inline constexpr format_info known_formats[] = {{format_id{0}, "F32", 1, 4},
                                                {format_id{1}, "F16", 1, 2},
                                                {format_id{2}, "Q4_0", 32, 18},
                                                {format_id{3}, "Q4_1", 32, 20},
                                                {format_id{6}, "Q5_0", 32, 22},
                                                {format_id{7}, "Q5_1", 32, 24},
                                                {format_id{8}, "Q8_0", 32, 34},
                                                {format_id{9}, "Q8_1", 32, 36},
                                                {format_id{10}, "Q2_K", 256, 84},
                                                {format_id{11}, "Q3_K", 256, 110},
                                                {format_id{12}, "Q4_K", 256, 144},
                                                {format_id{13}, "Q5_K", 256, 176},
                                                {format_id{14}, "Q6_K", 256, 210},
                                                {format_id{15}, "Q8_K", 256, 292},
                                                {format_id{16}, "IQ2_XXS", 256, 66},
                                                {format_id{17}, "IQ2_XS", 256, 74},
                                                {format_id{18}, "IQ3_XXS", 256, 98},
                                                {format_id{19}, "IQ1_S", 256, 50},
                                                {format_id{20}, "IQ4_NL", 32, 18},
                                                {format_id{21}, "IQ3_S", 256, 110},
                                                {format_id{22}, "IQ2_S", 256, 82},
                                                {format_id{23}, "IQ4_XS", 256, 136},
                                                {format_id{24}, "I8", 1, 1},
                                                {format_id{25}, "I16", 1, 2},
                                                {format_id{26}, "I32", 1, 4},
                                                {format_id{27}, "I64", 1, 8},
                                                {format_id{28}, "F64", 1, 8},
                                                {format_id{29}, "IQ1_M", 256, 56},
                                                {format_id{30}, "BF16", 1, 2},
                                                {format_id{34}, "TQ1_0", 256, 54},
                                                {format_id{35}, "TQ2_0", 256, 66},
                                                {format_id{39}, "MXFP4", 32, 17},
                                                {format_id{40}, "NVFP4", 64, 36},
                                                {format_id{41}, "Q1_0", 128, 18},
                                                {format_id{42}, "Q2_0", 64, 18},
                                                {format_id::fp8, "FP8", 128, 132},
#ifdef TGRAPH_OWN_FORMAT_INFOS
                                                TGRAPH_OWN_FORMAT_INFOS
#endif
};

}  // namespace detail

/// Null for an unknown id.
constexpr const format_info* find_format(format_id id) {
  for (const format_info& info : detail::known_formats)
    if (info.id == id) return &info;
  return nullptr;
}

}  // namespace tgraph
