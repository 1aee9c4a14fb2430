#pragma once

#include <tgraph/formats/format_id.hpp>
#include <tgraph/io/open.hpp>
#include <tgraph/models/loading/catalog.hpp>
#include <tgraph/plan/options.hpp>
#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/generator.hpp>

#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace cli {

/// The command line itself is wrong, whatever the files hold.
class usage_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr std::string_view one_text =
    "give one text: as an argument, with -p TEXT or -f FILE, or on standard input";

struct bench_arguments {
  int prompt = 512;
  int generated = 128;
  int depth = 0;
  int verified = 0;  ///< Tokens in each step of the verify test.
  bool samples = false;
  bool json = false;
  int requests = 0;  ///< For the serve test, which takes the place of the others.
  int concurrency = 1;
  int shared = 0;  ///< Tokens at the start of every prompt.
};

struct server_arguments {
  std::string host = "127.0.0.1";
  int port = 8080;
  int sequences = 0;  ///< 0: as many as suit the device.
  std::string alias;
  std::vector<std::string> keys;
  std::optional<std::string> key_file;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> origins;
  bool has_page = true;
};

enum class constraint_kind { none, json_schema, regex, gbnf };

/// What the command line says. Each subcommand reads the members that its flags set.
struct arguments {
  void (*command)(const arguments&) = nullptr;
  std::set<std::string> given_flags;     ///< By their long names.
  std::vector<std::string> loose_words;  ///< Those without a flag.
  tgraph::catalog architectures;
  std::string model;       ///< Its path, once it has been fetched.
  std::string model_name;  ///< As the hub or the file has it.
  bool is_on_hub = false;  ///< Whatever files there are.
  std::string hub_file;
  std::string draft_model;

  tgraph::options options;
  tgraph::cache_type value_cache_type = tgraph::cache_type::f16;
  std::optional<tgraph::format_id> quantize;
  std::vector<tgraph::adapter_file> adapters;

  std::string text;
  std::optional<std::string> text_file;
  bool is_piped = false;  ///< No text was given, so it is that of standard input.

  tgraph::generation_options generation{.sampling = {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F}};
  bool raw = false;
  bool special = false;
  bool asks_for_chat = false;  ///< A flag was given that only a chat has.
  std::string chat_format;
  std::optional<std::string> chat_template_file;
  std::optional<std::string> system;
  tgraph::chat_options prompt;
  constraint_kind constraint = constraint_kind::none;
  std::string grammar;
  std::optional<std::string> grammar_file;

  std::vector<tgraph::token> tokens;
  std::string out;
  bool embeds_lines = false;
  std::optional<std::string> query;
  bool dot = false;
  bool profile = false;
  int step_tokens = 1;
  bench_arguments bench;
  server_arguments server;
};

/// Returns nothing if it has answered `--help` or `--version`. Throws `usage_error`.
std::optional<arguments> parse_arguments(int count, const char* const* words);

}  // namespace cli
