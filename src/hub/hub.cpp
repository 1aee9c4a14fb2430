#include <tgraph/hub/hub.hpp>

#include "hub_cache.hpp"
#include "listing.hpp"
#include "transfer.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>

namespace tgraph {
namespace detail {
namespace {

std::string environment(const char* name, const std::string& otherwise = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

bool is_hub_word(std::string_view word) {
  const auto is_allowed = [](unsigned char each) {
    return std::isalnum(each) != 0 || each == '-' || each == '_' || each == '.';
  };
  return !word.empty() && word[0] != '.' && std::ranges::all_of(word, is_allowed);
}

struct hub_name {
  std::string_view repository;
  std::string_view quantisation;

  explicit hub_name(std::string_view name)
      : repository(name.substr(0, name.find(':'))),
        quantisation(name.substr(std::min(repository.size() + 1, name.size()))) {}

  std::string_view owner() const { return repository.substr(0, repository.find('/')); }

  bool is_valid() const {
    return owner() != repository && is_hub_word(owner()) && is_hub_word(repository.substr(owner().size() + 1)) &&
           (quantisation.empty() || is_hub_word(quantisation));
  }
};

std::filesystem::path entry_of(const hub_cache& cache, const std::string& commit, const hub_choice& choice) {
  return choice.entry.empty() ? cache.snapshot(commit) : cache.snapshot(commit) / choice.entry;
}

std::filesystem::path find_in_cache(const hub_cache& cache, const hub_name& name, const hub_options& hub,
                                    std::string_view why) {
  for (const std::string& commit : cache.commits()) {
    try {
      return entry_of(cache, commit, choose_files(cache.files_of(commit), name.quantisation, hub.file));
    } catch (const error&) {
      continue;  // An earlier snapshot may have it.
    }
  }
  fail("it is not in ", hub.cache.string(), ", and ", why);
}

std::filesystem::path fetch(const hub_name& name, const hub_options& hub) {
  constexpr std::size_t most_listing_bytes = 32 << 20;
  const hub_cache cache(hub, std::string(name.repository));
  if (hub.is_offline) return find_in_cache(cache, name, hub, "HF_HUB_OFFLINE is set");
  const auto report = [&](std::uint64_t done, std::uint64_t total) {
    if (hub.progress) hub.progress(done, total);
  };
  const auto ask = [&](const std::string& question) {
    std::string text;
    const auto receive = [&](std::uint64_t /*offset*/, std::string_view bytes) {
      require((text += bytes).size() <= most_listing_bytes, "the hub's listing is too long");
    };
    get_from_hub(hub, concatenate("/api/models/", name.repository, question), 0, receive, [&] { report(0, 0); });
    return text;
  };
  std::string commit;
  hub_choice choice;
  try {
    commit = parse_commit(ask("/revision/main"));
    choice = choose_files(parse_files(ask("/tree/" + commit + "?recursive=true")), name.quantisation, hub.file);
  } catch (const hub_unreachable& failure) {
    return find_in_cache(cache, name, hub, failure.what());
  }

  std::vector<hub_file> lacking = choice.files;
  std::erase_if(lacking, [&](const hub_file& file) { return cache.has(commit, file); });
  std::uint64_t total = 0;
  std::uint64_t earlier = 0;
  for (const hub_file& file : lacking) total += file.size;
  for (const hub_file& file : lacking) {
    cache.download(commit, file, [&](std::uint64_t done) { report(earlier + done, total); });
    earlier += file.size;
  }
  cache.publish(commit, choice.files);
  return entry_of(cache, commit, choice);
}

}  // namespace
}  // namespace detail

hub_options hub_options::from_environment() {
  using detail::environment;
  const auto inside = [](const std::string& folder, const char* name) {
    return folder.empty() ? "" : folder + '/' + name;
  };
  const std::string home = environment(
      "HF_HOME", inside(environment("XDG_CACHE_HOME", inside(environment("HOME"), ".cache")), "huggingface"));
  hub_options hub;
  hub.endpoint = environment("HF_ENDPOINT", hub.endpoint);
  hub.cache = environment("HF_HUB_CACHE", inside(home, "hub"));
  hub.token = environment("HF_TOKEN");
  if (hub.token.empty()) std::ifstream(environment("HF_TOKEN_PATH", inside(home, "token"))) >> hub.token;
  std::erase_if(hub.token, [](unsigned char each) { return each <= ' '; });  // As a file's line end leaves it.
  const std::string offline = environment("HF_HUB_OFFLINE", "0");
  hub.is_offline =
      std::string_view("1tTyY").find(offline[0]) != std::string_view::npos || offline == "ON" || offline == "on";
  return hub;
}

bool names_hub_model(std::string_view model) {
  const detail::hub_name name(model);
  std::error_code ignored;  // A misspelt path in a folder that is there must not be sent to the hub.
  return name.is_valid() && !model.ends_with(".gguf") && !std::filesystem::exists(name.owner(), ignored);
}

std::filesystem::path fetch_model(std::string_view name, const hub_options& options) {
  const detail::hub_name parts(name);
  require(parts.is_valid(), name, ": a model's name is OWNER/NAME or OWNER/NAME:QUANTISATION");
  try {
    return detail::fetch(parts, options);
  } catch (const error& failure) {
    fail(error_kind::bad_file, name, ": ", failure.what());
  } catch (const std::filesystem::filesystem_error& failure) {
    fail(error_kind::bad_file, name, ": ", failure.path1().string(), ": ", failure.code().message());
  }
}

}  // namespace tgraph
