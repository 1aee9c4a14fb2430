#include <bit>
#include <filesystem>
#include <span>
#include <system_error>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"

namespace cli {

void logits(const arguments& arguments) {
  static_assert(std::endian::native == std::endian::little, "the file holds little-endian floats");
  std::error_code ignored;
  tgraph::require(!std::filesystem::equivalent(arguments.out, arguments.model, ignored),
                  "--out would overwrite the model");

  tgraph::model model = load_to_fit(arguments, arguments.tokens.size());
  output_file out(arguments.out);
  model.start().feed(arguments.tokens, [&](int, std::span<const float> row) { out.write(std::as_bytes(row)); });
  out.finish();
}

}  // namespace cli
