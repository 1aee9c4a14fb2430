#include <tgraph/base/error.hpp>

#include <cstdlib>
#include <filesystem>

#include "hub/listing.hpp"

using namespace tgraph::detail;

// The input is the hub's list of a repository's files. None that is chosen may lie outside its snapshot.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  for (const hub_file& file : choose_files(parse_files({data, size}), size % 2 == 0 ? "" : "Q8_0", "").files)
    if (!(std::filesystem::path("/snapshot") / file.path).lexically_normal().string().starts_with("/snapshot/"))
      std::abort();
  return 0;
} catch (const tgraph::error&) {
  return 0;
}
