#include <tgraph/text/model_sampling.hpp>

#include "io/json.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/io/gguf.hpp>
#include <tgraph/io/mapped_file.hpp>
#include <tgraph/io/open.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>

namespace tgraph {
namespace {

/// A setting's name in each kind of file, or null where it has none.
struct sampling_key {
  const char* in_json;
  const char* in_gguf;
  double neutral = 0;  ///< The value that turns it off.
};

constexpr auto unsupported_sampling = std::to_array<sampling_key>({
    {"no_repeat_ngram_size", nullptr},
    {"typical_p", nullptr, 1},
    {"epsilon_cutoff", nullptr},
    {"eta_cutoff", nullptr},
    {"num_beams", nullptr, 1},
    {"xtc_probability", "general.sampling.xtc_probability"},
    {"mirostat", "general.sampling.mirostat"},
});

class sampling_source {
 public:
  explicit sampling_source(const std::filesystem::path& model)
      : path_(detail::is_folder(model) ? model / "generation_config.json" : model) {
    if (!detail::is_folder(model)) {
      file_ = read_gguf(path_);
    } else if (detail::path_exists(path_)) {
      json_ = detail::read_json_object(path_);
    }
  }

  const char* name_of(const sampling_key& key) const { return json_ ? key.in_json : key.in_gguf; }

  std::optional<double> number(const sampling_key& key) const {
    const char* name = name_of(key);
    if (!json_) return name != nullptr && file_.find_metadata(name) ? std::optional(file_.number(name)) : std::nullopt;
    const nlohmann::json& value = detail::json_member(*json_, name);
    if (value.is_null()) return std::nullopt;
    if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
    require(value.is_number(), path_, ": \"", name, "\" is ", detail::json_excerpt(value), ", but should be a number");
    return value.get<double>();
  }

  std::optional<double> number(const sampling_key& key, double least, double most) const {
    const std::optional<double> given = number(key);
    if (given && !(*given >= least && *given <= most))
      fail(path_, ": \"", name_of(key), "\" is ", *given, ", but should be from ", least, " to ", most);
    return given;
  }

 private:
  std::string path_;
  checkpoint file_;
  detail::json_document json_;
};

std::optional<sampling_options> supported_sampling(const sampling_source& source) {
  const auto samples = source.number({"do_sample", nullptr});
  const auto temperature = source.number({"temperature", "general.sampling.temp"}, 0, 1000);
  const auto top_k = source.number({"top_k", "general.sampling.top_k"}, -1, std::numeric_limits<int>::max());
  const auto top_p = source.number({"top_p", "general.sampling.top_p"}, 0, 1);
  const auto min_p = source.number({"min_p", "general.sampling.min_p"}, 0, 1);
  const auto repetition = source.number({"repetition_penalty", "general.sampling.penalty_repeat"}, 1e-3, 1000);
  const auto presence = source.number({"presence_penalty", nullptr}, -100, 100);
  const auto frequency = source.number({"frequency_penalty", nullptr}, -100, 100);
  const auto window =
      source.number({"penalty_last_n", "general.sampling.penalty_last_n"}, -1, std::numeric_limits<int>::max());
  const bool penalises =
      window != 0 && (repetition.value_or(1) != 1 || presence.value_or(0) != 0 || frequency.value_or(0) != 0);
  if (!samples && !temperature && !top_k && !top_p && !min_p && !penalises) return std::nullopt;

  // A top_k of -1 keeps every token, and a top_p of 0 only the likeliest.
  sampling_options options{.temperature = samples == 0 ? 0 : static_cast<float>(temperature.value_or(1)),
                           .top_k = std::max(static_cast<int>(top_k.value_or(50)), 0),
                           .top_p = std::max(static_cast<float>(top_p.value_or(1)), 1e-9F),
                           .min_p = static_cast<float>(min_p.value_or(0))};
  if (!penalises) return options;
  options.repetition_penalty = static_cast<float>(repetition.value_or(1));
  options.presence_penalty = static_cast<float>(presence.value_or(0));
  options.frequency_penalty = static_cast<float>(frequency.value_or(0));
  options.penalty_window = std::max(static_cast<int>(window.value_or(0)), 0);  // -1 is all, and 0 was none.
  return options;
}

}  // namespace

model_sampling read_model_sampling(const std::filesystem::path& model) {
  return detail::reading_file([&] {
    const sampling_source source(detail::find_model(model));
    model_sampling result;
    result.options = supported_sampling(source);
    for (const sampling_key& key : unsupported_sampling)
      if (source.number(key).value_or(key.neutral) != key.neutral) result.unsupported.emplace_back(source.name_of(key));
    return result;
  });
}

}  // namespace tgraph
