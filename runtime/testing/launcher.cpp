#include "runtime/testing/launcher.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <thread>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "compiler/toolkit/process.h"
#include "kirc/files.h"
#include "runtime/arrays/run_words.h"

namespace kirc::regression {
namespace {

// Sets the flag when the time is up, unless it is destroyed first.
std::jthread start_alarm(double seconds, std::atomic<bool>& flag) {
  return std::jthread([seconds, &flag](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                           [] { return false; });
    if (!stop.stop_requested()) flag = true;
  });
}

}  // namespace

Result<Device*> SharedGpu::open() {
  if (!device) device = open_cuda_device();
  return *device ? Result<Device*>((*device)->get()) : device->error();
}

Device& Launcher::cpu(bool check) {
  std::unique_ptr<Device>& device = cpus_[static_cast<size_t>(check)];
  if (!device)
    device = open_cpu_device({.check = check, .print = [this](std::string_view text) { printed_ += text; }});
  return *device;
}

Result<Module*> Launcher::load(Device& device, std::span<const Source> sources,
                               const CompileOptions& options) {
  for (const Loaded& known : loaded_) {
    if (known.device == &device && known.options == options && std::ranges::equal(known.sources, sources))
      return known.module.get();
  }
  std::unique_ptr<Module> module = KIRC_TRY(device.load(sources, options));
  loaded_.push_back({&device, {sources.begin(), sources.end()}, options, std::move(module)});
  return loaded_.back().module.get();
}

Status Launcher::launch(Device& device, std::span<const Source> sources, const Settings& settings,
                        RunResult& result) {
  Module& module = *KIRC_TRY(load(device, sources, settings.compile));
  result.warnings = module.diagnostics();
  const KernelInfo& kernel = *KIRC_TRY(find_kernel(module.kernels(), settings.kernel));
  const Dim3 block = KIRC_TRY(choose_block(kernel, settings.block));
  const NamedArguments& arguments =
      result.arguments.emplace(KIRC_TRY(NamedArguments::bind(device, kernel, settings.values, folder_)));

  std::atomic<bool> is_late = false;
  const std::jthread alarm = start_alarm(timeout_, is_late);
  const Launch launch{.grid = settings.grid.value_or(Dim3()),
                      .block = block,
                      .shared_bytes = settings.shared_bytes,
                      .cancel = &is_late};
  const Status status = module.run(kernel.name, launch, arguments.list());
  if (!status && is_late)
    return Error(ErrorKind::Environment, "the kernel ran out of time; --timeout gives it more");
  if (!status) return status.error();
  for (const std::string& name : settings.prints)
    result.printed += cat(name, " = ", to_text(KIRC_TRY(arguments.fetch(name))), '\n');
  return {};
}

RunResult Launcher::run(std::span<const Source> sources, const Settings& settings, Device* gpu,
                        bool keeps_prints) {
  RunResult result;
  const auto work = [&] {
    result.status = launch(gpu != nullptr ? *gpu : cpu(settings.check), sources, settings, result);
  };
  if (gpu == nullptr || !keeps_prints) {
    work();
  } else if (const Result<std::string> captured = capture_standard_output(work)) {
    printed_ = *captured;
  } else {
    result.status = captured.error();
  }
  result.printed.insert(0, std::exchange(printed_, {}));
  return result;
}

Result<std::string> capture_standard_output(const std::function<void()>& work) {
  const ScratchFolder scratch = KIRC_TRY(ScratchFolder::create());
  const std::string path = scratch.file("output");
  {
    std::fflush(stdout);
    const int saved = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    const llvm::scope_exit restore([&] {
      std::fflush(stdout);
      ::dup2(saved, STDOUT_FILENO);
      ::close(saved);
      ::close(file);
    });
    if (saved < 0 || file < 0 || ::dup2(file, STDOUT_FILENO) < 0)
      return Error(ErrorKind::Environment, cat("cannot redirect standard output: ", std::strerror(errno)));
    work();
  }
  return read_file(path);
}

}  // namespace kirc::regression
