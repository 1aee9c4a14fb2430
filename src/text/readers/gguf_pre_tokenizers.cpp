#include "gguf_pre_tokenizers.hpp"

#include <tgraph/base/error.hpp>

#include <utility>

// The patterns are those of the models' own tokenizers, in parts. A few are restated so that they take linear time.
namespace tgraph::detail {
namespace {
namespace patterns {

constexpr std::string_view contractions = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
constexpr std::string_view lead = R"([^\r\n\p{L}\p{N}]?)";
constexpr std::string_view letters = R"(\p{L}+)";
constexpr std::string_view upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
constexpr std::string_view lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
constexpr std::string_view digit = R"(\p{N})";
constexpr std::string_view three_digits = R"(\p{N}{1,3})";
constexpr std::string_view number = R"(\p{N}+)";
constexpr std::string_view signs = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr std::string_view signs_and_slashes = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";
constexpr std::string_view symbols = R"( ?[\p{P}\p{S}]+[\r\n]*)";
constexpr std::string_view spaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view han_and_kana = R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)";
constexpr std::string_view bloom = R"( ?[^(\s|.,!?\x{2026}\x{3002}\x{FF0C}\x{3001}\x{964}\x{6D4}\x{60C})]+)";

// Kimi's are `upper` and `lower` without Han.
constexpr std::string_view kimi_upper = R"([^\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}])";
constexpr std::string_view kimi_lower = R"([^\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}])";

constexpr std::string_view deepseek3_words = R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)";
constexpr std::string_view deepseek_asian = R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)";
constexpr std::string_view deepseek_signs =
    R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3000}-\x{3002}]+)";
constexpr std::string_view deepseek_cased_letters =
    R"(A-Za-z\x{B5}\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{1BA}\x{1BC}-\x{1BF}\x{1C4}-\x{293}\x{295}-\x{2AF})"
    R"(\x{370}-\x{373}\x{376}\x{377}\x{37B}-\x{37D}\x{37F}\x{386}\x{388}-\x{38A}\x{38C}\x{38E}-\x{3A1}\x{3A3}-\x{3F5})"
    R"(\x{3F7}-\x{481}\x{48A}-\x{52F}\x{531}-\x{556}\x{10A0}-\x{10C5}\x{13A0}-\x{13F5}\x{13F8}-\x{13FD})"
    R"(\x{1C90}-\x{1CBA}\x{1CBD}-\x{1CBF}\x{1D00}-\x{1D2B}\x{1D6B}-\x{1D77}\x{1D79}-\x{1D9A}\x{1E00}-\x{1F15})"
    R"(\x{1F18}-\x{1F1D}\x{1F20}-\x{1F45}\x{1F48}-\x{1F4D}\x{1F50}-\x{1F57}\x{1F59}\x{1F5B}\x{1F5D}\x{1F5F}-\x{1F7D})"
    R"(\x{1F80}-\x{1FB4}\x{1FB6}-\x{1FBC}\x{1FBE}\x{1FC2}-\x{1FC4}\x{1FC6}-\x{1FCC}\x{1FD0}-\x{1FD3}\x{1FD6}-\x{1FDB})"
    R"(\x{1FE0}-\x{1FEC}\x{1FF2}-\x{1FF4}\x{1FF6}-\x{1FFC}\x{2102}\x{2107}\x{210A}-\x{2113}\x{2115}\x{2119}-\x{211D})"
    R"(\x{2124}\x{2126}\x{2128}\x{212A}-\x{212D}\x{212F}-\x{2134}\x{2139}\x{213C}-\x{213F}\x{2145}-\x{2149}\x{214E})"
    R"(\x{2183}\x{2184}\x{2C00}-\x{2C7B}\x{2C7E}-\x{2CE4}\x{2CEB}-\x{2CEE}\x{2CF2}\x{2CF3}\x{A640}-\x{A66D})"
    R"(\x{A680}-\x{A69B}\x{A722}-\x{A76F}\x{A771}-\x{A787}\x{A78B}-\x{A78E}\x{AB70}-\x{ABBF}\x{FB00}-\x{FB06})"
    R"(\x{FB13}-\x{FB17}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A}\x{10400}-\x{1044F}\x{104B0}-\x{104D3}\x{104D8}-\x{104FB})"
    R"(\x{10C80}-\x{10CB2}\x{10CC0}-\x{10CF2}\x{118A0}-\x{118DF}\x{1E900}-\x{1E943})";

constexpr std::string_view youtu_asian =
    R"([\x{AC00}-\x{D7A3}\x{3131}-\x{318E}]+|[\x{3105}-\x{312F}]+|)"
    R"([\x{FF01}\x{2026}\x{201C}\x{201D}\x{2018}\x{2019}\x{2014}\x{FF1A}\x{FF1B}\x{FF0C}\x{3001}-\x{303F}\x{FE30}-\x{FE4F}]+)";

/// Cuts a word that is only blanks into powers of two.
constexpr std::string_view jais2_blanks =
    R"((?:\A(?=[^\S\r\n]+\z)|\G(?!\A))(?:\s{512}|\s{256}|\s{128}|\s{64}|\s{32}|\s{16}|\s{8}|\s{4}|\s{1,2}))";

template <std::convertible_to<std::string_view>... Rest>
pre_tokenizer::split either(std::string_view first, const Rest&... rest) {
  std::string expression(first);
  (expression.append("|").append(rest), ...);
  return {expression};
}

pre_tokenizer::split by_thousands(std::string_view digits) {
  return {std::string(digits), splitter::matches::thousands};
}

/// Llama 3's pattern, and those made from it.
pre_tokenizer::split like_llama3(std::string_view digits, std::string_view word = letters,
                                 std::string_view rest = signs) {
  return either(contractions, concatenate(lead, word), digits, rest, spaces);
}

/// Words that end where capitals follow small letters.
std::string camel_case(std::string_view ending, std::string_view big = upper, std::string_view small = lower) {
  return concatenate(lead, big, "*", small, "+", ending, "|", lead, big, "+", small, "*", ending);
}

std::vector<pre_tokenizer> all() {
  const std::string contraction = concatenate(contractions, "?");
  const pre_tokenizer::split gpt2 = either(gpt2_pattern);
  const pre_tokenizer::split llama3 = like_llama3(three_digits);
  const pre_tokenizer::split qwen2 = like_llama3(digit);
  const pre_tokenizer::split gpt4o = either(camel_case(contraction), three_digits, signs_and_slashes, spaces);
  return {
      {.names = "gpt-2 phi-2 a.x-4.0 exaone4 gigachat granite-docling jais jina-de jina-es jina-v1-en jina-v2-code "
                "jina-v2-de jina-v2-es mellum modern-bert mpt olmo roberta-bpe trillion",
       .splits = {gpt2}},
      {.names = "smollm starcoder refact codeshell command-r exaone mellum2 minerva-7b",
       .splits = {either(digit), gpt2}},
      {.names = "falcon", .splits = {either(concatenate(punctuation_pattern, "+")), gpt2, either("[0-9]{3}")}},
      {.names = "chameleon",
       .splits = {either("<sentinel:[0-9]+>"), either("IMGIMG[A-I]{1,4}Z"), either(R"([\t\n]| {4}| {2})"),
                  either(digit), either(punctuation_pattern), gpt2},
       .adds_start = true},
      {.names = "bloom gpt3-finnish poro-chat", .splits = {either(bloom)}},
      {.names = "viking", .splits = {either(bloom), either(digit)}},

      {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 jina-v5-nano lfm2 midm-2.0",
       .splits = {llama3},
       .prefers_whole_words = true,
       .adds_start = true},
      {.names = "glm4 glm5", .splits = {llama3}, .prefers_whole_words = true},
      {.names = "dbrx smaug-bpe chatglm-bpe", .splits = {llama3}},
      {.names = "jais-2", .splits = {llama3, either(jais2_blanks)}},
      {.names = "minicpm5", .splits = {either(three_digits), like_llama3(number)}, .prefers_whole_words = true},
      {.names = "k2-horizon", .splits = {like_llama3(three_digits, R"([\p{L}\p{M}\x{200C}\x{200D}]+)")}},

      {.names = "qwen2 deepseek-r1-qwen", .splits = {qwen2}, .composes = true},
      {.names = "qwen35",
       .splits = {like_llama3(digit, R"([\p{L}\p{M}]+)", R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)")},
       .composes = true},
      {.names = "bailingmoe bailingmoe2 domyn-edge f2llmv2 grok-2 hunyuan kormo llada-moe megrez solar-open stablelm2",
       .splits = {qwen2}},
      {.names = "laguna", .splits = {either(R"(\n+)"), qwen2}},
      {.names = "seed-coder", .splits = {like_llama3(digit, letters, R"( ?[^\s\p{L}\p{N}]+)")}},
      {.names = "exaone-moe",
       .splits = {like_llama3(digit, R"(\p{L}[\p{L}\p{M}]*+(?: \p{L}[\p{L}\p{M}]*+)*+)",
                              R"( ?[^\s\p{L}\p{N}]+[\r\n/]?)")}},
      {.names = "ufakzeka", .splits = {either(concatenate(lead, letters), digit, signs, spaces)}},

      {.names = "tekken pixtral",
       .splits = {either(camel_case(""), digit, signs_and_slashes, spaces)},
       .prefers_whole_words = true,
       .adds_start = true},
      {.names = "tekken-num3",
       .splits = {either(camel_case(""), number, signs_and_slashes, spaces), by_thousands(number)},
       .prefers_whole_words = true,
       .adds_start = true},
      {.names = "gpt-4o llama4 kanana2 minimax-m2 talkie", .splits = {gpt4o}},
      {.names = "granite-embed-multi-97m inkling2", .splits = {gpt4o}, .prefers_whole_words = true},
      {.names = "tiny_aya cohere2moe", .splits = {either(R"((?<!\d)\d++\b)"), by_thousands(R"(\A\d+\z)"), gpt4o}},
      {.names = "kimi-k2",
       .splits = {either(R"(\p{Han}+)", camel_case(contraction, kimi_upper, kimi_lower), three_digits, signs, spaces)}},
      {.names = "flint",
       .splits = {either(three_digits), either(han_and_kana), either(camel_case(contraction), symbols, spaces)}},
      {.names = "youtu",
       .splits = {either(youtu_asian, han_and_kana), either(camel_case(contraction), digit, signs_and_slashes, spaces)},
       .prefers_whole_words = true},

      {.names = "deepseek-llm",
       .splits = {either(R"([\r\n])"), either(concatenate(R"(\s?[)", deepseek_cased_letters, "]+")),
                  either(deepseek_signs), either(R"(\s+$)"), either(deepseek_asian), either(number)}},
      {.names = "deepseek-coder",
       .splits = {either(R"([\r\n])"), either(R"(\s?\p{L}+)"), either(R"(\s?\p{P}+)"), either(deepseek_asian),
                  either(digit)}},
      {.names = "deepseek-v3 hunyuan-dense hy_v4 joyai-llm",
       .splits = {either(three_digits), either(han_and_kana), either(deepseek3_words, symbols, spaces)}},
      {.names = "spark2_5",
       .splits = {either(three_digits), either(han_and_kana),
                  either(deepseek3_words, R"( ?[\p{P}\p{S}]+|[\r\n]|\s+(?!\S)|\s+)"), either(digit)}},

      {.names = "superbpe", .splits = {either(number), by_thousands(R"(\d+)")}},
      {.names = "zonos3", .splits = {either(three_digits, R"( ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))")}},

      {.names = "gemma4 granite-embed-multi-311m", .letters = alphabet::characters, .adds_start = true},
      {.names = "sarvam-moe domyn-small", .letters = alphabet::characters},
  };
}

}  // namespace patterns
}  // namespace

std::optional<pre_tokenizer> find_pre_tokenizer(std::string_view name) {
  if (name.find(' ') != std::string_view::npos) return std::nullopt;
  for (pre_tokenizer& each : patterns::all())
    if (concatenate(" ", each.names, " ").find(concatenate(" ", name, " ")) != std::string::npos)
      return std::move(each);
  return std::nullopt;
}

}  // namespace tgraph::detail
