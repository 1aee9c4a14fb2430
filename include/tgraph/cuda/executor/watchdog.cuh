#pragma once

#include <tgraph/cuda/device/async_copies.cuh>

// No kernel hangs or traps. A wait that lasts too long raises an alarm, the kernel drains, and the host throws.
namespace tgraph::gpu::detail {

/// Why a wait gave up. Late inputs leave the copies in order, so waits for those go on until they fail too.
enum alarm_level : word { no_alarm, input_is_late, copy_is_late };

struct alarm {
  word* on_device;
  word* on_host;
  word patience = 1 << 22;  ///< Polls of an input before giving up.
};

/// Counting polls, and not time, means that a kernel that is swapped out does not fail.
template <alarm_level Level> struct watchdog {
  word polls = 0;

  TGRAPH_DEVICE bool gives_up(const alarm& alarm) {
    if (++polls % 1024 != 0) return false;
    if (polls < (Level == input_is_late ? alarm.patience : 1U << 28))
      return *static_cast<volatile word*>(alarm.on_device) >= Level;
    *static_cast<volatile word*>(alarm.on_device) = Level;
    *static_cast<volatile word*>(alarm.on_host) = Level;
    return true;
  }
};

/// Waits until a barrier has completed its use number `lap`, counting from 0.
TGRAPH_DEVICE void wait_for(mbarrier barrier, word lap, const alarm& alarm) {
  if (barrier.has_passed(lap % 2)) return;
  watchdog<copy_is_late> dog;
  TGRAPH_ROLLED
  while (!barrier.has_passed(lap % 2) && !dog.gives_up(alarm)) {
  }
}

}  // namespace tgraph::gpu::detail
