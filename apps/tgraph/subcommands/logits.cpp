#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "commands.hpp"
#include "loading.hpp"
#include "model_files.hpp"
#include "output_file.hpp"

namespace cli {

void logits(const arguments& arguments) {
  static_assert(std::endian::native == std::endian::little, "the file holds little-endian floats");
  refuse_to_overwrite(arguments.model, arguments.out);
  output_file out(arguments.out);

  tgraph::model model = load_to_fit(with_logits_for_whole_steps(arguments), arguments.tokens.size());
  model.start().feed(arguments.tokens, [&](int position, std::span<const float> row) {
    tgraph::require(std::ranges::all_of(row, [](float logit) { return std::isfinite(logit); }),
                    tgraph::error_kind::bad_file, "the logits at position ", position,
                    " are not all finite numbers; the weights may be damaged");
    out.write(std::as_bytes(row));
  });
  check_weights();
  out.finish();
}

}  // namespace cli
