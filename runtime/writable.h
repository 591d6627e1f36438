// Whether the process may write to host memory. It is inline because the Python extension asks too.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace kirc {

// False for a read-only mapping, which not every library marks. The system is asked to OR a word with zero,
// atomically: that changes nothing, even beside another thread's write, and fails without a signal.
inline bool is_writable(const void* address) {
  uint32_t nobody_waits = 0;
  const uintptr_t word = reinterpret_cast<uintptr_t>(address) / sizeof(uint32_t) * sizeof(uint32_t);
  return ::syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0L, word,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0 ||
         errno != EFAULT;
}

}  // namespace kirc
