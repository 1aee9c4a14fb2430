#pragma once

#include <tgraph/models/stock.hpp>
#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <concepts>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

// What the fuzzers do with whatever opens. Any outcome but success or a tgraph::error is a finding.
namespace tgraph::testing {

inline int allowing_errors(std::invocable auto action) {
  try {
    action();
  } catch (const error&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}

inline void exercise(const checkpoint& file) {
  const options small{.device = device::cpu, .context = 4, .threads = 1};
  if (describe(file, small).memory.total() < 1 << 20) load(file, small).start().feed(std::vector<token>{0, 1});
}

inline void exercise(const tokenizer& words) {
  constexpr std::string_view text = "ab <s> Ünï\xff  12345\r\n<|im_end|>世界 aaaaaaaaaaaa";
  words.decode(words.encode(text, {.parse_special = true}));
  const message turns[] = {{role::system, "a"}, {role::user, std::string(text)}};
  chat_format(words).encode(turns);
}

/// A copy of the folder that TGRAPH_FUZZ_FOLDER names, whose files a fuzzer replaces.
class scratch_folder {
 public:
  scratch_folder() {
    const char* original = std::getenv("TGRAPH_FUZZ_FOLDER");
    require(original != nullptr && mkdtemp(path.data()) != nullptr, "run this through tools/fuzz.sh");
    std::filesystem::copy(original, path);
  }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() { std::filesystem::remove_all(path); }

  void write(const char* name, std::string_view bytes) const {
    std::ofstream(path + "/" + name, std::ios::binary) << bytes;
  }

  std::string path = std::filesystem::temp_directory_path() / "tgraph-fuzz-XXXXXX";
};

/// Takes the bytes up to the next zero, so that one input can hold several text files.
inline std::string_view next_file(std::string_view& input) {
  const std::string_view file = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(file.size() + 1, input.size()));
  return file;
}

}  // namespace tgraph::testing
