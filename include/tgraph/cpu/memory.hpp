#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace tgraph::cpu::detail {

inline std::size_t installed_memory() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

/// Zeroed pages, which cost nothing until they are touched.
class pages {
 public:
  explicit pages(std::size_t bytes)
      : bytes_(bytes + 1), start_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    require(start_ != MAP_FAILED, error_kind::out_of_memory, "too little memory: cannot allocate ", bytes >> 20,
            " MiB; use a shorter context");
  }
  pages(const pages&) = delete;
  pages& operator=(const pages&) = delete;
  ~pages() { munmap(start_, bytes_); }

  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(start_); }

 private:
  std::size_t bytes_;
  void* start_;
};

}  // namespace tgraph::cpu::detail
