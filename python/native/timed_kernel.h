// A kernel whose launch is timed first. It gets the streams and host copies of any other launch.
#pragma once

#include "compiler/support/try.h"
#include "kirc/interop.h"
#include "kirc/timing.h"
#include "python/native/common.h"

namespace kirc::python {

class TimedKernel final : public Kernel {
 public:
  explicit TimedKernel(DeviceKernel target) : target_(std::move(target)) {}

  const KernelInfo& info() const override { return target_.kernel->info(); }
  KernelResources resources() const override { return target_.kernel->resources(); }
  Result<int64_t> blocks_per_processor(int64_t threads, int64_t shared_bytes) const override {
    return target_.kernel->blocks_per_processor(threads, shared_bytes);
  }
  void* handle() const override { return target_.kernel->handle(); }

  Status launch(const Launch& launch, std::span<const ArgumentView> arguments) const override {
    if (target_.device->location() != host_memory && is_capturing(launch.stream))
      return Error(ErrorKind::Input, "a launch cannot be timed while it is captured in a graph");
    timing_ = KIRC_TRY(time_kernel(*target_.device, *target_.kernel, launch, arguments));
    return target_.kernel->launch(launch, arguments);
  }

  const Timing& timing() const { return timing_; }

 private:
  DeviceKernel target_;
  mutable Timing timing_;
};

}  // namespace kirc::python
