// Running kernels: a GPU and the CPU behind one interface.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kirc/compile.h"

namespace kirc {

// A scalar or a vector, as its bytes in memory.
struct ValueArgument {
  Type type;
  std::array<std::byte, 16> bytes{};

  template <class T>
  static ValueArgument of(Scalar scalar, const T& value) {
    static_assert(sizeof(T) <= sizeof bytes);
    ValueArgument argument{Type::of(scalar)};
    std::memcpy(argument.bytes.data(), &value, sizeof(T));
    return argument;
  }
};

// An array in the device's memory. A record is passed as an array of rank 0.
struct ArrayArgument {
  Type element;
  void* data = nullptr;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // in bytes; empty means C order
};

struct Argument;
using TupleArgument = std::vector<Argument>;

struct Argument : std::variant<ValueArgument, ArrayArgument, TupleArgument> {
  using variant::variant;
};

struct Launch {
  Dim3 grid;
  Dim3 block;
  int64_t shared_bytes = 0;
  // Setting it, from any thread or a signal handler, stops a kernel on the CPU device.
  const std::atomic<bool>* cancel = nullptr;
};

// Memory on a device, freed with the object.
class KIRC_API Buffer {
 public:
  virtual ~Buffer() = default;
  virtual void* data() const = 0;
  virtual size_t size() const = 0;
  // Both start at the buffer's first byte.
  Status write(std::span<const std::byte> from_host);
  Status read(std::span<std::byte> to_host) const;

 private:
  virtual Status copy_in(std::span<const std::byte> from_host) = 0;
  virtual Status copy_out(std::span<std::byte> to_host) const = 0;
};

// Kernels that are loaded on a device.
class KIRC_API Module {
 public:
  virtual ~Module() = default;
  virtual const std::vector<KernelInfo>& kernels() const = 0;
  // The compile's warnings and remarks.
  virtual const std::vector<Diagnostic>& diagnostics() const = 0;
  // Checks the arguments, launches the kernel and waits for it.
  virtual Status run(std::string_view kernel, const Launch& launch, std::span<const Argument> arguments) = 0;
};

// The named kernel, or the only one when the name is empty.
KIRC_API Result<const KernelInfo*> find_kernel(std::span<const KernelInfo> kernels, std::string_view name);

class KIRC_API Device {
 public:
  virtual ~Device() = default;
  virtual std::string name() const = 0;
  // The target that load() compiles for unless the options name one.
  virtual std::string arch() const = 0;
  // The memory starts as zeros.
  virtual Result<std::unique_ptr<Buffer>> allocate(size_t bytes) = 0;
  virtual Result<std::unique_ptr<Module>> load(std::span<const Source> sources,
                                               const CompileOptions& options) = 0;
};

KIRC_API Result<std::unique_ptr<Device>> open_cuda_device(int ordinal = 0);

struct CpuOptions {
  bool check = false;  // report out-of-bounds accesses, races and the like as errors of run()
  int threads = 0;     // 0: one for each core
  // Receives what kernels print, one call at a time. Without it that text goes to standard output.
  std::function<void(std::string_view)> print;
};

KIRC_API std::unique_ptr<Device> open_cpu_device(CpuOptions options = {});

}  // namespace kirc
