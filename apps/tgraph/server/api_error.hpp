#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

namespace cli::server {

/// A refusal, as a client gets it.
class api_error : public std::runtime_error {
 public:
  api_error(int http_status, const std::string& message, std::string field = {}, std::string short_name = {})
      : std::runtime_error(message), status(http_status), param(std::move(field)), code(std::move(short_name)) {}

  /// What the library blames on its caller is a 400, since clients try a 5xx again.
  static api_error from(const std::exception_ptr& failure);

  /// In the shape that both OpenAI's and Anthropic's clients read.
  std::string body() const;

  int status;
  std::string param;
  std::string code;
};

}  // namespace cli::server
