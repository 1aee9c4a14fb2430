#pragma once

#include <tgraph/formats/format_id.hpp>
#include <tgraph/models/catalog.hpp>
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

/// What the command line says. Each subcommand reads the members that its flags set.
struct arguments {
  void (*command)(const arguments&) = nullptr;
  std::set<std::string> given_flags;  ///< By their long names.
  tgraph::catalog architectures;
  std::string model;
  tgraph::options options;
  std::optional<tgraph::format_id> quantize;

  std::string text;
  std::optional<std::string> text_file;

  tgraph::generation_options generation{.sampling = {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F}};
  bool raw = false;
  bool special = false;
  bool asks_for_chat = false;  ///< A flag was given that only a chat has.
  std::string chat_format;
  std::optional<std::string> chat_template_file;
  std::optional<std::string> system;
  tgraph::chat_options prompt;

  std::vector<tgraph::token> tokens;
  std::string out;
  bool dot = false;
  bool profile = false;
  int step_tokens = 1;
  bench_arguments bench;
};

/// Returns nothing if it has answered `--help` or `--version`. Throws `usage_error`.
std::optional<arguments> parse_arguments(int count, const char* const* words);

}  // namespace cli
