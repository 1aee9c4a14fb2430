// The only file that includes cpp-httplib, which is slow to compile.
#include "http_server.hpp"

#define CPPHTTPLIB_LISTEN_BACKLOG 4096
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 100000
#include <httplib.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "chat_page.hpp"
#include "endpoints/routes.hpp"
#include "io/ordered_json.hpp"
#include "service.hpp"

namespace cli::server {
namespace {

using httplib::Request, httplib::Response;
using verdict = httplib::Server::HandlerResponse;

constexpr const char* json_type = "application/json; charset=utf-8";
constexpr std::size_t most_body_bytes = 32 << 20;

/// A connection holds a thread, and so many leave some for /health beside all that can run or wait.
constexpr std::size_t most_connections = 2048;

void refuse(Response& reply, const api_error& error) {
  reply.status = error.status;
  reply.set_content(error.body(), json_type);
  if (error.status == 429 || error.status == 503) reply.set_header("Retry-After", "1");
}

void send_page(Response& reply) {
  reply.set_content(chat_page.data(), chat_page.size(), "text/html; charset=utf-8");
  reply.set_header("Content-Security-Policy",
                   "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
                   "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
}

/// Whatever its Content-Type says, as `curl -d` calls JSON a form.
json read_body(const Request& request, Response& reply, const httplib::ContentReader& read) {
  if (request.is_multipart_form_data()) throw api_error(400, "the body must be JSON");
  std::string body;
  const bool is_whole =
      read([&](const char* data, std::size_t size) { return body.append(data, size).size() <= most_body_bytes; });
  if (body.size() > most_body_bytes || reply.status == 413) throw api_error(413, "the body has over 32 MiB");
  if (!is_whole) throw api_error(400, "the body did not arrive whole");
  return tgraph::parse_ordered_json(body, "the body");
}

}  // namespace

std::string in_base64(std::span<const std::byte> bytes) {
  return httplib::detail::base64_encode({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

class http_server::state {
 public:
  int port;
  std::atomic<service*> loaded = nullptr;

  state(access_rules access, int wanted_port, bool has_page)
      : port(wanted_port), access_(std::move(access)), has_page_(has_page) {
    set_limits();
    add_routes();
    errno = 0;
    if (wanted_port == 0) port = server_.bind_to_any_port(access_.host);
    if (wanted_port == 0 ? port < 0 : !server_.bind_to_port(access_.host, port))
      tgraph::fail("cannot listen on ", access_.host, " port ", wanted_port, ": ",
                   errno != 0 ? std::generic_category().message(errno) : "there is no such address");
    listener_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
  }
  state(const state&) = delete;
  state& operator=(const state&) = delete;

  ~state() {
    if (service* own = loaded) own->stop();
    // httplib drops a stream that has not begun, so jobs get a moment to tell their clients.
    for (int waits = 0; jobs_.use_count() > 1 && waits < 100; ++waits)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    server_.stop();
  }

 private:
  void set_limits() {
    server_.new_task_queue = [] { return new httplib::ThreadPool(8, most_connections, most_connections); };
    server_.set_socket_options([](socket_t socket) {  // In place of SO_REUSEPORT, with which two servers share a port.
      const int yes = 1;
      ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    server_.set_tcp_nodelay(true).set_payload_max_length(most_body_bytes);
    server_.set_read_timeout(10).set_write_timeout(10).set_keep_alive_timeout(10).set_keep_alive_max_count(1 << 30);
    server_.set_default_headers({{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}});
  }

  service& ready() const {
    service* own = loaded;
    if (own == nullptr) throw api_error(503, "Loading model");
    return *own;
  }

  verdict admit(const Request& request, Response& reply) const {
    const std::string origin = request.get_header_value("Origin");
    access_.check_source(request.get_header_value("Host"),
                         request.has_header("Origin") ? std::optional<std::string_view>(origin) : std::nullopt);
    if (!origin.empty()) {
      reply.set_header("Access-Control-Allow-Origin", origin);
      reply.set_header("Vary", "Origin");
    }
    if (request.method == "OPTIONS") {
      reply.status = 204;
      reply.set_header("Access-Control-Allow-Methods", "GET, POST");
      reply.set_header("Access-Control-Allow-Headers", request.get_header_value("Access-Control-Request-Headers"));
      return verdict::Handled;
    }
    if (request.path == "/health" || request.path == "/v1/health" ||
        access_.has_key(request.get_header_value("Authorization"), request.get_header_value("x-api-key")))
      return verdict::Unhandled;
    if (request.path != "/" || request.method != "GET" || !has_page_)
      throw api_error(401, "the API key is missing or wrong", {}, "invalid_api_key");
    reply.status = 401;  // The page asks for the key.
    send_page(reply);
    return verdict::Handled;
  }

  void add_routes() {
    server_.set_pre_routing_handler([this](const Request& request, Response& reply) { return admit(request, reply); });
    server_.set_exception_handler([](const Request& /*request*/, Response& reply, const std::exception_ptr& failure) {
      refuse(reply, api_error::from(failure));
    });
    server_.set_error_handler([](const Request& /*request*/, Response& reply) {
      if (reply.body.empty()) refuse(reply, {reply.status, httplib::status_message(reply.status)});
    });

    const auto get = [&](std::initializer_list<const char*> paths, json (*answer)(service&)) {
      for (const char* path : paths)
        server_.Get(path, [this, answer](const Request&, Response& reply) {
          reply.set_content(spelled(answer(ready())), json_type);
        });
    };
    get({"/health", "/v1/health"}, [](service&) { return json{{"status", "ok"}}; });
    get({"/models", "/v1/models"}, [](service& own) { return own.models(); });
    get({"/props"}, [](service& own) { return own.properties(); });
    get({"/lora-adapters"}, [](service& own) { return own.adapters(); });
    server_.Get("/metrics", [this](const Request&, Response& reply) {
      reply.set_content(ready().metrics(), "text/plain; version=0.0.4");
    });
    if (has_page_) server_.Get("/", [](const Request&, Response& reply) { send_page(reply); });

    for (const auto& route : query_routes)
      server_.Post(route.first,
                   [this, route](const Request& request, Response& reply, const httplib::ContentReader& read) {
                     const json body = read_body(request, reply, read);
                     reply.set_content(spelled(route.second(field(body), ready().model)), json_type);
                   });
    for (const auto& route : embedding_routes)
      server_.Post(route.first, [this, route](const Request& request, Response& reply,
                                              const httplib::ContentReader& read) {
        const json body = read_body(request, reply, read);
        reply.set_content(spelled(route.second(field(body), ready().model, std::bind_front(&service::embed, &ready()))),
                          json_type);
      });
    for (const auto& route : generating_routes)
      server_.Post(route.first,
                   [this, route](const Request& request, Response& reply, const httplib::ContentReader& read) {
                     job wanted = route.second(field(read_body(request, reply, read)), ready().model);
                     std::shared_ptr<void> under_way = jobs_;
                     answer(std::make_shared<running_job>(ready(), std::move(wanted), route.first),
                            std::move(under_way), request, reply);
                   });
  }

  static void answer(const std::shared_ptr<running_job>& running, std::shared_ptr<void> under_way,
                     const Request& request, Response& reply) {
    const auto is_there = [is_closed = request.is_connection_closed] { return !is_closed(); };
    if (!running->streams()) return reply.set_content(running->whole(is_there), json_type);
    reply.set_header("X-Accel-Buffering", "no");
    reply.set_chunked_content_provider("text/event-stream", [running, is_there, under_way = std::move(under_way)](
                                                                std::size_t /*offset*/, httplib::DataSink& sink) {
      running->stream(is_there, [&](std::string_view events) { return sink.write(events.data(), events.size()); });
      sink.done();
      return true;
    });
  }

  access_rules access_;
  bool has_page_;
  std::shared_ptr<void> jobs_ = std::make_shared<char>();  ///< Each job that is under way has a copy.
  httplib::Server server_;
  std::jthread listener_;
};

http_server::http_server(access_rules access, int port, bool has_page)
    : state_(std::make_unique<state>(std::move(access), port, has_page)) {}
http_server::~http_server() = default;

int http_server::port() const { return state_->port; }
void http_server::serve(service& loaded) { state_->loaded = &loaded; }

}  // namespace cli::server
