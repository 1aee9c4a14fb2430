#pragma once

// One file of a program includes this.
#include "support/heap.hpp"

#include <cstdlib>
#include <new>

// Inlined, these would look mismatched to the compiler.
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  if (tgraph::testing::heap::allocations++ == tgraph::testing::heap::failing) return nullptr;
  ++tgraph::testing::heap::alive;
  return std::malloc(bytes + 1);
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  tgraph::testing::heap::alive -= memory != nullptr ? 1 : 0;
  std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }
