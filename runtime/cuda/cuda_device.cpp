#include <bit>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "runtime/cuda/context.h"

namespace kirc {
namespace cuda {

Context::Current::~Current() {
  ContextHandle popped = nullptr;
  if (pushed_) api_.pop_context(&popped);
}

std::string Context::name() const {
  std::array<char, 256> name{};
  api.get_device_name(name.data(), name.size() - 1, device_);
  return name.data();
}

int Context::attribute(DeviceAttribute attribute) const {
  int value = 0;
  api.get_device_attribute(&value, static_cast<int>(attribute), device_);
  return value;
}

namespace {

class CudaBuffer final : public Buffer {
 public:
  CudaBuffer(std::shared_ptr<const Context> context, Address address, size_t size)
      : context_(std::move(context)), address_(address), size_(size) {}
  CudaBuffer(const CudaBuffer&) = delete;

  ~CudaBuffer() override {
    const Context::Current current(*context_);
    context_->api.free(address_);
  }

  void* data() const override { return std::bit_cast<void*>(address_); }
  size_t size() const override { return size_; }

 private:
  Status copy_in(std::span<const std::byte> from_host) override {
    const Context::Current current(*context_);
    return context_->api.check(context_->api.copy_to_device(address_, from_host.data(), from_host.size()),
                               "copy to the GPU");
  }

  Status copy_out(std::span<std::byte> to_host) const override {
    const Context::Current current(*context_);
    return context_->api.check(context_->api.copy_to_host(to_host.data(), address_, to_host.size()),
                               "copy from the GPU");
  }

  std::shared_ptr<const Context> context_;
  Address address_;
  size_t size_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(std::shared_ptr<const Context> context, Target target)
      : context_(std::move(context)), target_(target) {}

  std::string name() const override { return context_->name(); }
  std::string arch() const override { return std::string(target_.name); }

  Result<std::unique_ptr<Buffer>> allocate(size_t bytes) override {
    const Context::Current current(*context_);
    const Driver& api = context_->api;
    Address address = 0;
    KIRC_CHECK(api.check(api.allocate(&address, std::max<size_t>(bytes, 1)),
                         cat("allocate ", bytes, " bytes on the GPU")));
    std::unique_ptr<Buffer> buffer = std::make_unique<CudaBuffer>(context_, address, bytes);
    KIRC_CHECK(api.check(api.fill(address, 0, bytes), "clear memory on the GPU"));
    return buffer;
  }

  Result<std::unique_ptr<Module>> load(std::span<const Source> sources,
                                       const CompileOptions& options) override {
    CompileOptions for_device = options;
    if (for_device.arch.empty()) for_device.arch = target_.name;
    for_device.link.clear();
    Compiled compiled = KIRC_TRY(compile(sources, for_device));
    return load_module(context_, std::move(compiled), sources, options);
  }

 private:
  std::shared_ptr<const Context> context_;
  Target target_;
};

}  // namespace
}  // namespace cuda

Result<std::unique_ptr<Device>> open_cuda_device(int ordinal) {
  const cuda::LoadedDriver& driver = cuda::loaded_driver();
  if (driver.state != cuda::DriverState::Ready) return Error(ErrorKind::Environment, driver.problem);
  const cuda::Driver& api = driver.api;
  int count = 0;
  KIRC_CHECK(api.check(api.get_device_count(&count), "count the GPUs"));
  if (ordinal < 0 || ordinal >= count) {
    return Error(ErrorKind::Environment,
                 cat("there is no GPU ", ordinal, "; the driver finds ", counted(count, "GPU")));
  }
  cuda::DeviceId device = 0;
  cuda::ContextHandle handle = nullptr;
  KIRC_CHECK(api.check(api.get_device(&device, ordinal), "open the GPU"));
  KIRC_CHECK(api.check(api.retain_context(&handle, device), "open the GPU"));
  auto context = std::make_shared<const cuda::Context>(device, handle);
  const Target target =
      KIRC_TRY(target_for_device(context->capability(), ptx_version_for_cuda(driver.version)));
  return std::unique_ptr<Device>(std::make_unique<cuda::CudaDevice>(std::move(context), target));
}

}  // namespace kirc
