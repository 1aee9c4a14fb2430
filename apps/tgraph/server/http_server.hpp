#pragma once

#include <memory>

#include "access.hpp"

namespace cli::server {

class service;

/// Listens from its construction on, and answers 503 until it has a service.
class http_server {
 public:
  /// Port 0 takes any that is free. Throws if it cannot listen.
  http_server(access_rules access, int port, bool has_page);
  http_server(const http_server&) = delete;
  http_server& operator=(const http_server&) = delete;

  /// Stops the service, and waits a few seconds at most for the connections.
  ~http_server();

  int port() const;

  /// The service must outlive this.
  void serve(service& loaded);

 private:
  class state;
  std::unique_ptr<state> state_;
};

}  // namespace cli::server
