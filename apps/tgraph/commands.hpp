#pragma once

#include "arguments.hpp"

// The subcommands. Each prints its result to standard output, or throws.
namespace cli {

void run(const arguments& arguments);
void chat(const arguments& arguments);
void serve(const arguments& arguments);
void download(const arguments& arguments);
void embed(const arguments& arguments);
void logits(const arguments& arguments);
void perplexity(const arguments& arguments);
void plan(const arguments& arguments);
void bench(const arguments& arguments);
void tokenize(const arguments& arguments);

}  // namespace cli
