#pragma once

#include <tgraph/formats/checkpoint.hpp>

#include <string>
#include <string_view>

// How a checkpoint holds LoRA adapters. The ranks of all that change a matrix are laid end to end, in three tensors
// that are named after it. The settings "adapter.count" and "adapter.N.scale" list the adapters.
namespace tgraph::detail {

inline constexpr int most_adapters = 256;
inline constexpr int most_adapter_ranks = 1 << 14;  ///< For one matrix.

inline constexpr const char* lora_a_ending = ".lora_a";            ///< A row for each rank.
inline constexpr const char* lora_b_ending = ".lora_b";            ///< A column for each, already times alpha / rank.
inline constexpr const char* lora_owners_ending = ".lora_owners";  ///< The adapter of each.
inline constexpr const char* lora_endings[] = {lora_a_ending, lora_b_ending, lora_owners_ending};

inline constexpr const char* adapter_count_key = "adapter.count";
inline std::string adapter_scale_key(int adapter) { return concatenate("adapter.", adapter, ".scale"); }

inline bool is_of_adapter(std::string_view tensor) { return tensor.find(".weight.lora_") != std::string_view::npos; }

}  // namespace tgraph::detail
