// How long a kernel takes, once its variant is settled.
#pragma once

#include <optional>

#include "kirc/device.h"

namespace kirc {

struct Timing {
  double seconds = 0;  // the median of the timed launches
  double least_seconds = 0;
  int64_t launches = 0;  // that were timed
  int64_t bytes = 0;     // of the arrays' elements, each array counted once
  // What a large copy on the device reads and writes in a second.
  double device_bytes_per_second = 0;
  bool is_settled = true;                // false if kirc was still compiling or autotuning after a minute
  std::optional<KernelVariant> variant;  // none when the generic code ran

  double bytes_per_second() const { return seconds > 0 ? static_cast<double>(bytes) / seconds : 0; }
};

// A few lines for people.
KIRC_API std::string to_text(const Timing& timing);

// Launches the kernel until its variant is settled, times further launches, and waits for them. Every launch
// finds the arrays as they were given, and so does the caller afterwards. What the kernel prints, or writes
// through a bare address, is not undone.
KIRC_API Result<Timing> time_kernel(Device& device, const Kernel& kernel, const Launch& launch,
                                    std::span<const ArgumentView> arguments);
KIRC_API Result<Timing> time_kernel(Device& device, const Kernel& kernel, const Launch& launch,
                                    std::span<const Argument> arguments);

}  // namespace kirc
