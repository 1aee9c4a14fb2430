#include "access.hpp"

#include <algorithm>
#include <cctype>

#include "api_error.hpp"

namespace cli::server {
namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& each : lower) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  return lower;
}

std::string_view without_port(std::string_view host) {
  const std::size_t last = host.find_last_not_of("0123456789");
  return last != std::string_view::npos && host[last] == ':' ? host.substr(0, last) : host;
}

/// Its time depends only on the length of what was given.
bool is_same_secret(std::string_view given, std::string_view key) {
  volatile unsigned difference = given.size() == key.size() ? 0 : 1;
  for (std::size_t i = 0; i < given.size(); ++i)
    difference = difference | static_cast<unsigned char>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

}  // namespace

bool access_rules::is_loopback() const {
  return lower_case(host) == "localhost" || host == "::1" || host.starts_with("127.");
}

void access_rules::check_source(std::string_view host_header, std::optional<std::string_view> origin) const {
  const std::string name = lower_case(without_port(host_header));
  const bool is_known = name == "localhost" || name == "127.0.0.1" || name == "[::1]" || name == host ||
                        std::ranges::count(allowed_hosts, name, lower_case) > 0;
  if (!is_known && (is_loopback() || !allowed_hosts.empty()))
    throw api_error(403, "the Host header names another machine; allow that name with --allowed-hosts");
  if (!origin) return;
  const std::string page = lower_case(*origin);
  const auto allows = [&](const std::string& allowed) { return allowed == "*" || lower_case(allowed) == page; };
  if (page != "http://" + lower_case(host_header) && page != "https://" + lower_case(host_header) &&
      std::ranges::none_of(origins, allows))
    throw api_error(403, "the request comes from another site's page; allow its origin with --cors-origins");
}

bool access_rules::has_key(std::string_view authorization, std::string_view api_key) const {
  constexpr std::string_view scheme = "bearer ";
  const std::string_view token =
      lower_case(authorization).starts_with(scheme) ? authorization.substr(scheme.size()) : "";
  int matches = 0;
  for (const std::string& key : keys)
    for (const std::string_view given : {token, api_key}) matches += is_same_secret(given, key) ? 1 : 0;
  return keys.empty() || matches > 0;
}

}  // namespace cli::server
