#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cli::server {

/// Who may use the server.
struct access_rules {
  std::string host = "127.0.0.1";          ///< Where it listens.
  std::vector<std::string> keys;           ///< Empty: none is needed.
  std::vector<std::string> allowed_hosts;  ///< Names beside those of loopback.
  std::vector<std::string> origins;        ///< Of web pages beside its own. "*" is all.

  bool is_loopback() const;

  /// Throws unless the headers show that no other site's page sent the request.
  void check_source(std::string_view host_header, std::optional<std::string_view> origin) const;

  /// Takes the headers Authorization and x-api-key.
  bool has_key(std::string_view authorization, std::string_view api_key) const;
};

}  // namespace cli::server
