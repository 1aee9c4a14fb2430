#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/format_id.hpp>
#include <tgraph/io/folder_format.hpp>
#include <tgraph/plan/options.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tgraph {

/// A LoRA adapter: a PEFT folder, or a GGUF file.
struct adapter_file {
  std::string path;
  float scale = 1;  ///< For sequences and requests that give none. 0 leaves it to those that ask for it.
};

struct open_options {
  /// Q8_0, Q4_0 or FP8: converts the F32, F16 and BF16 matrices whose rows are whole blocks.
  std::optional<format_id> quantize{};
  /// Called on the calling thread while matrices are converted, with bytes of input. It may throw to cancel.
  progress_callback progress{};
  /// Kinds of Hugging Face folder to read besides the stock ones, such as `my_model::hugging_face`. They go first.
  std::span<const folder_format> folder_formats{};
  /// They stay apart from the weights, so each sequence or request can scale them as it likes.
  std::vector<adapter_file> adapters{};
};

/// Opens a GGUF file, a folder that holds one, or a Hugging Face folder. The result uses GGUF's keys, names and
/// conventions.
checkpoint open_checkpoint(const std::string& path, const open_options& options = {});

namespace detail {

/// What a user means by a path: a GGUF file, or a Hugging Face folder. An adapter's folder is refused.
std::string find_model(std::string path);

}  // namespace detail
}  // namespace tgraph
