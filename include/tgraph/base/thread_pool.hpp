#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <concepts>
#include <cstring>
#include <vector>

namespace tgraph::detail {

inline int usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

/// Threads that all run one job, the caller among them. They spin within a step and sleep between slow ones.
class thread_pool {
 public:
  using job = void (*)(void* argument, int thread);

  explicit thread_pool(int size) : size_(size), members_(size) {
    for (; started_ < size; ++started_) {
      members_[started_] = {this, started_, {}};
      if (const int fault = pthread_create(&members_[started_].handle, nullptr, serve, &members_[started_])) {
        stop();
        fail(error_kind::out_of_memory, "cannot start ", size, " threads: ", std::strerror(fault));
      }
    }
  }
  thread_pool(const thread_pool&) = delete;
  thread_pool& operator=(const thread_pool&) = delete;
  ~thread_pool() { stop(); }

  int size() const { return size_; }

  void run(job work, void* argument) {
    announce(work, argument);
    work(argument, 0);
    sync();
  }

  template <std::invocable<int> Work> void run(Work& work) {
    run([](void* argument, int thread) { (*static_cast<Work*>(argument))(thread); }, &work);
  }

  /// Returns once every thread has called it.
  void sync() {
    const unsigned round = round_.load(std::memory_order_relaxed);
    if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 == size_) {
      arrived_.store(0, std::memory_order_relaxed);
      round_.store(round + 1, std::memory_order_release);
      return;
    }
    for (int spins = 0; round_.load(std::memory_order_acquire) == round;) relax(spins);
  }

 private:
  static constexpr int spins_before_yielding = 1000;
  static constexpr int spins_before_sleeping = 3000;

  struct member {
    thread_pool* owner;
    int index;
    pthread_t handle;
  };

  static void relax(int& spins) {
    spins += spins < spins_before_sleeping;
    if (spins > spins_before_yielding) sched_yield();
#ifdef __x86_64__
    asm volatile("pause");
#endif
  }

  static void* serve(void* argument) {
    const member& self = *static_cast<member*>(argument);
    thread_pool& owner = *self.owner;
    for (unsigned done = 0;; ++done) {
      owner.await_job(done);
      if (owner.work_ == nullptr) return nullptr;
      owner.work_(owner.argument_, self.index);
      owner.sync();
    }
  }

  void await_job(unsigned done) {
    for (int spins = 0; spins < spins_before_sleeping; relax(spins))
      if (jobs_.load(std::memory_order_acquire) != done) return;
    pthread_mutex_lock(&mutex_);
    while (jobs_.load(std::memory_order_acquire) == done) pthread_cond_wait(&wake_, &mutex_);
    pthread_mutex_unlock(&mutex_);
  }

  void announce(job work, void* argument) {
    work_ = work;
    argument_ = argument;
    pthread_mutex_lock(&mutex_);
    jobs_.fetch_add(1, std::memory_order_release);
    pthread_mutex_unlock(&mutex_);
    pthread_cond_broadcast(&wake_);
  }

  void stop() {
    announce(nullptr, nullptr);
    for (int i = 1; i < started_; ++i) pthread_join(members_[i].handle, nullptr);
  }

  int size_;
  int started_ = 1;
  std::vector<member> members_;
  job work_ = nullptr;
  void* argument_ = nullptr;
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;  // <thread> and <mutex> would double a model's compile time.
  pthread_cond_t wake_ = PTHREAD_COND_INITIALIZER;
  alignas(64) std::atomic<unsigned> jobs_ = 0;
  alignas(64) std::atomic<int> arrived_ = 0;
  alignas(64) std::atomic<unsigned> round_ = 0;
};

}  // namespace tgraph::detail
