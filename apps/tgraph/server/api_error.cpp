#include "api_error.hpp"

#include <tgraph/base/error.hpp>

#include "field.hpp"

namespace cli::server {

api_error api_error::from(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const api_error& own) {
    return own;
  } catch (const tgraph::error& error) {
    return {error.kind() == tgraph::error_kind::bad_argument ? 400 : 500, error.what()};
  } catch (const std::exception& other) {
    return {500, other.what()};
  }
}

std::string api_error::body() const {
  const char* type = status == 401   ? "authentication_error"
                     : status == 403 ? "permission_error"
                     : status == 404 ? "not_found_error"
                     : status == 429 ? "rate_limit_error"
                     : status == 503 ? "unavailable_error"
                     : status >= 500 ? "server_error"
                                     : "invalid_request_error";
  return spelled(
      {{"type", "error"},
       {"error", {{"message", what()}, {"type", type}, {"param", or_null(param)}, {"code", or_null(code)}}}});
}

}  // namespace cli::server
