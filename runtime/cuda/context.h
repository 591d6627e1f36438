// A GPU's primary context, which kirc shares with the host program.
#pragma once

#include <memory>

#include "compiler/support/target.h"
#include "kirc/device.h"
#include "runtime/cuda/driver.h"

namespace kirc::cuda {

enum class DeviceAttribute : uint8_t {
  Processors = 16,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  MaxSharedBytes = 97
};

// Buffers and modules share it, so they may outlive their Device.
class Context {
 public:
  // Makes the context current on this thread, and puts the host program's back afterwards.
  class Current {
   public:
    explicit Current(const Context& context)
        : api_(context.api), pushed_(api_.push_context(context.handle_) == Success) {}
    Current(const Current&) = delete;
    ~Current();

   private:
    const Driver& api_;
    bool pushed_;
  };

  Context(DeviceId device, ContextHandle handle)
      : api(loaded_driver().api), device_(device), handle_(handle) {}
  Context(const Context&) = delete;
  ~Context() { api.release_context(device_); }

  std::string name() const;
  int attribute(DeviceAttribute attribute) const;
  int capability() const {
    return (attribute(DeviceAttribute::CapabilityMajor) * 10) + attribute(DeviceAttribute::CapabilityMinor);
  }

  const Driver& api;

 private:
  DeviceId device_;
  ContextHandle handle_;
};

// Loads PTX, linking it with `options.link` first if there are any.
Result<std::unique_ptr<Module>> load_module(const std::shared_ptr<const Context>& context, Compiled compiled,
                                            std::span<const Source> sources, const CompileOptions& options);

}  // namespace kirc::cuda
