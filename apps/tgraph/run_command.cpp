#include <tgraph/base/error.hpp>
#include <tgraph/command.hpp>

#include <csignal>
#include <exception>
#include <new>
#include <string>

#include "arguments.hpp"
#include "fetching.hpp"
#include "files.hpp"
#include "model_files.hpp"

namespace {

/// A loaded model does not know which file it came from, so its errors get the name here.
void execute(const cli::arguments& arguments) {
  cli::watch_weights(arguments.model);
  try {
    arguments.command(arguments);
  } catch (const tgraph::error& error) {
    cli::check_weights();  // A change would be the real cause.
    if (std::string_view(error.what()).starts_with(arguments.model)) throw;
    tgraph::fail(arguments.model, ": ", error.what());
  } catch (const std::bad_alloc&) {
    tgraph::fail(arguments.model, ": out of memory; try a shorter --context, a smaller --batch or --quantize");
  }
}

int report(const std::exception& error, int status) {
  cli::note(std::string("tgraph: ") + error.what() + '\n');
  return status;
}

}  // namespace

int tgraph::run_command(int count, const char* const* words, const catalog& architectures) {
  // A closed pipe or a size limit then fails the write, which is reported like any other error.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    if (auto arguments = cli::parse_arguments(count, words)) {
      arguments->architectures = architectures;
      cli::find_model(*arguments);
      execute(*arguments);
    }
    return 0;
  } catch (const cli::usage_error& error) {
    return report(error, 2);
  } catch (const std::exception& error) {
    return report(error, 1);
  }
}
