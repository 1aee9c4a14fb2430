#include "quantised_folders.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "../convert.hpp"
#include "../safetensors.hpp"
#include "packed_matrices.hpp"

namespace tgraph::detail {
namespace {

void allow_texts(const config& settings, std::string_view key, std::initializer_list<std::string_view> allowed,
                 std::string_view reason) {
  if (settings.has(key) && std::ranges::count(allowed, settings.text(key)) == 0) settings.refuse(key, reason);
}

/// Activations and caches are scaled as they come, so fixed scales have no use.
bool is_scale_of_activations(std::string_view name) {
  const std::string_view ending = name.substr(name.rfind('.') + 1);
  return ending == "input_scale" || ending == "activation_scale" || ending == "k_scale" || ending == "v_scale" ||
         ending == "kv_scale" || ending == "q_scale" || ending == "prob_scale";
}

/// Matrices that will be written one after another, by their stems. So a layer's experts need no second copy.
using matrix_stack = std::map<long, std::pair<std::string, packed_matrix>>;

/// By a stem without its expert's number, and by what its matrices must share.
using matrix_stacks =
    std::map<std::tuple<std::string, format_id, std::int64_t, std::int64_t, std::int64_t>, matrix_stack>;

void add_to_its_stack(matrix_stacks& stacks, const std::string& stem, packed_matrix matrix) {
  constexpr std::string_view marker = ".experts.";
  std::string common = stem;
  long number = 0;
  if (const std::size_t found = stem.find(marker); found != std::string::npos) {
    number = std::strtol(&stem[found + marker.size()], nullptr, 10);
    if (const std::string digits = std::to_string(number);
        stem.compare(found + marker.size(), digits.size(), digits) == 0)
      common.replace(found + marker.size(), digits.size(), 1, '*');
  }
  matrix_stack& stack = stacks[{common, matrix.format, matrix.columns, matrix.rows, matrix.run_rows}];
  stack.emplace(number, std::pair(stem, std::move(matrix)));
}

matrix_stacks take_matrices(checkpoint& stored, const config& quantisation) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : stored.tensors)
    if (name.ends_with(".qweight") || (name.ends_with(".weight") && tensor.format == byte_format))
      names.push_back(name);
  matrix_stacks stacks;
  for (const std::string& name : names) {
    const std::string stem = name.substr(0, name.rfind('.') + 1);
    const std::string method = quantisation.text("quant_method");
    const bool is_integer = name.ends_with(".qweight");
    if (is_integer != (method == "awq" || method == "gptq"))
      quantisation.refuse("quant_method", concatenate("that does not suit the tensor ", in_quotes(name)));
    add_to_its_stack(stacks, stem, (is_integer ? take_integer_matrix : take_fp8_matrix)(stored, stem, quantisation));
    // AutoGPTQ gives every matrix a bias.
    if (const auto bias = stored.tensors.find(stem + "bias"); bias != stored.tensors.end())
      bias->second.is_optional = std::ranges::all_of(bias->second.bytes, [](byte each) { return each == 0; });
  }
  return stacks;
}

}  // namespace

void check_quantisation(const config& quantisation) {
  const std::string method = quantisation.text("quant_method", "");
  if (method == "fp8") {
    quantisation.allow_only("fmt", R"("e4m3")");
  } else if (method == "compressed-tensors") {
    allow_texts(quantisation, "format", {"float-quantized", "naive-quantized"}, "only its FP8 formats are supported");
    quantisation.allow_only("transform_config", "{}");
  } else if (method == "awq") {
    quantisation.allow_only("bits", "4");
    quantisation.allow_only("zero_point", "true");
    for (const char* key : {"version", "format"})
      allow_texts(quantisation, key, {"gemm", "GEMM"}, "only gemm is supported");
  } else if (method == "gptq") {
    if (const int bits = quantisation.count("bits"); bits != 4 && bits != 8)
      quantisation.refuse("bits", "only 4 and 8 are supported");
    for (const char* key : {"checkpoint_format", "format"})
      allow_texts(quantisation, key, {"gptq", "gptq_v2"}, "only gptq and gptq_v2 are supported");
    quantisation.allow_only("is_marlin_format", "false");
    quantisation.allow_only("rotation", "null");
  } else {
    quantisation.refuse(
        "quant_method",
        "the supported ones are fp8, compressed-tensors, awq and gptq. Use the original, or a GGUF file.");
  }
}

void unpack_matrices(checkpoint& stored, const config& quantisation, const progress_callback& progress) {
  std::erase_if(stored.tensors, [](const auto& entry) { return is_scale_of_activations(entry.first); });
  const matrix_stacks stacks = take_matrices(stored, quantisation);

  // To the converter, a run of rows is one row.
  checkpoint unpacked{.source = stored.source, .metadata = {}, .tensors = {}, .storage = {}};
  scattered_matrices sources;
  for (const auto& [key, stack] : stacks) {
    const auto& [name, first] = stack.begin()->second;
    const std::int64_t runs = first.rows / first.run_rows;
    std::vector<const matrix_stack::mapped_type*> members;
    for (const auto& entry : stack) members.push_back(&entry.second);
    unpacked.tensors[name] = {first.format, {first.columns * first.run_rows, runs, std::ssize(stack), 1}, {}};
    sources[name].read_row = [members, runs, &source = stored.source](std::int64_t run, byte* to) {
      const auto& [stem, matrix] = *members[run / runs];
      if (!matrix.write_run(run % runs, to))
        fail(error_kind::bad_file, source, ": the matrix ", in_quotes(stem + "weight"),
             " holds a value that is not finite, or too large");
    };
  }
  convert_matrices(unpacked, sources, {.progress = progress});

  stored.storage.insert(stored.storage.end(), unpacked.storage.begin(), unpacked.storage.end());
  for (const auto& [key, stack] : stacks) {
    std::span<const byte> rest = unpacked.tensors.at(stack.begin()->second.first).bytes;
    const std::size_t size = rest.size() / stack.size();
    for (const auto& [number, member] : stack) {
      const auto& [stem, matrix] = member;
      const bool is_new =
          stored.tensors
              .emplace(stem + "weight",
                       stored_tensor{matrix.format, {matrix.columns, matrix.rows, 1, 1}, rest.first(size)})
              .second;
      require(is_new, stored.source, ": tensor ", in_quotes(stem + "weight"), " is there both quantised and not");
      rest = rest.subspan(size);
    }
  }
}

}  // namespace tgraph::detail
