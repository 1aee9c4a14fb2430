#include <tgraph/base/error.hpp>
#include <tgraph/command.hpp>

#include <csignal>
#include <exception>
#include <new>
#include <optional>
#include <string>

#include "arguments.hpp"
#include "fetching.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "model_files.hpp"

namespace {

/// A loaded model does not know which file it came from, so its errors get the name here.
void execute(cli::arguments& arguments) {
  std::optional<tgraph::checkpoint> drafter;
  if (!arguments.draft_model.empty()) cli::watch_weights(arguments.draft_model);
  cli::watch_weights(arguments.model);
  if (!arguments.draft_model.empty())
    arguments.options.draft_model = &drafter.emplace(cli::open_path(arguments, arguments.draft_model));
  try {
    arguments.command(arguments);
  } catch (const tgraph::error& error) {
    cli::check_weights();  // A change would be the real cause.
    const std::string_view message = error.what();
    if (message.starts_with(arguments.model) || (drafter && message.starts_with(drafter->source))) throw;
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
