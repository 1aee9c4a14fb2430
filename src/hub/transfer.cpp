#include "transfer.hpp"

#include <curl/curl.h>

#include <cstdlib>
#include <exception>
#include <memory>
#include <new>

namespace tgraph::detail {
namespace {

struct transfer {
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(), curl_easy_cleanup};
  const std::function<void(std::uint64_t, std::string_view)>& receive;
  const std::function<void()>& tick;
  std::uint64_t first;
  std::uint64_t received = 0;
  std::exception_ptr failure{};

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  /// Exceptions must not pass through C.
  bool attempt(const std::invocable auto& action) noexcept try { return action(), true; } catch (...) {
    failure = std::current_exception();
    return false;
  }

  static std::size_t on_bytes(char* bytes, std::size_t /*one*/, std::size_t size, void* context) {
    transfer& own = *static_cast<transfer*>(context);
    const bool is_taken =
        own.attempt([&] { own.receive((own.status() == 206 ? own.first : 0) + own.received, {bytes, size}); });
    own.received += size;
    return is_taken ? size : 0;
  }

  static int on_progress(void* context, curl_off_t /*total*/, curl_off_t /*done*/, curl_off_t /*to_send*/,
                         curl_off_t /*sent*/) {
    transfer& own = *static_cast<transfer*>(context);
    return own.attempt(own.tick) ? 0 : 1;
  }
};

}  // namespace

std::string escaped_path(std::string_view path) {
  if (const std::size_t slash = path.find('/'); slash != std::string_view::npos)
    return escaped_path(path.substr(0, slash)) + '/' + escaped_path(path.substr(slash + 1));
  const std::unique_ptr<char, decltype(&curl_free)> escaped(curl_easy_escape(nullptr, std::string(path).c_str(), 0),
                                                            curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

void get_from_hub(const hub_options& hub, const std::string& path, std::uint64_t first,
                  const std::function<void(std::uint64_t offset, std::string_view bytes)>& receive,
                  const std::function<void()>& tick) {
  transfer own{.receive = receive, .tick = tick, .first = first};
  require(own.handle != nullptr, error_kind::out_of_memory, "libcurl cannot start");
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(own.handle.get(), option, value); };
  char cause[CURL_ERROR_SIZE] = "";
  set(CURLOPT_URL, (hub.endpoint.substr(0, hub.endpoint.find_last_not_of('/') + 1) + path).c_str());
  set(CURLOPT_USERAGENT, "tgraph");
  set(CURLOPT_ERRORBUFFER, cause);
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_REDIR_PROTOCOLS_STR, hub.endpoint.starts_with("https") ? "https" : "http,https");
  for (const CURLoption option : {CURLOPT_FOLLOWLOCATION, CURLOPT_FAILONERROR, CURLOPT_NOSIGNAL}) set(option, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_CONNECTTIMEOUT, 10L);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, 120L);
  set(CURLOPT_BUFFERSIZE, 1L << 19);
  if (first > 0) set(CURLOPT_RANGE, (std::to_string(first) + '-').c_str());
  if (const char* bundle = std::getenv("CURL_CA_BUNDLE")) set(CURLOPT_CAINFO, bundle);
  if (!hub.token.empty()) {  // libcurl drops it when a redirect changes the host, the port or the protocol.
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, hub.token.c_str());
  }
  set(CURLOPT_WRITEFUNCTION, transfer::on_bytes);
  set(CURLOPT_XFERINFOFUNCTION, transfer::on_progress);
  set(CURLOPT_WRITEDATA, &own);
  set(CURLOPT_XFERINFODATA, &own);
  set(CURLOPT_NOPROGRESS, 0L);

  const CURLcode result = curl_easy_perform(own.handle.get());
  if (own.failure) std::rethrow_exception(own.failure);
  if (result == CURLE_OK) return;
  const long status = own.status();
  require(status != 401 && status != 403 && status != 404, error_kind::bad_file, "the hub answers with status ", status,
          ". Check the name. A private or gated model needs HF_TOKEN, of an account that has accepted its terms.");
  throw hub_unreachable(concatenate("the hub cannot be read: ", cause[0] != '\0' ? cause : curl_easy_strerror(result)));
}

}  // namespace tgraph::detail
