// Running a test's kernel on the CPU device or a GPU.
#pragma once

#include <mutex>

#include "kirc/named_arguments.h"
#include "runtime/testing/plan.h"

namespace kirc::regression {

// Opened when a test first wants it, and used by one test at a time.
struct SharedGpu {
  std::mutex mutex;
  std::optional<Result<std::unique_ptr<Device>>> device;

  Result<Device*> open();
};

struct RunResult {
  Status status;
  std::string printed;  // by the kernel, and then for --print
  std::vector<Diagnostic> warnings;
  std::optional<NamedArguments> arguments;
};

// For the runs of one file, which mostly share a compile.
class Launcher {
 public:
  Launcher(std::string folder, double timeout) : folder_(std::move(folder)), timeout_(timeout) {}

  // `gpu` is null for the CPU device.
  RunResult run(std::span<const Source> sources, const Settings& settings, Device* gpu, bool keeps_prints);

 private:
  struct Loaded {
    Device* device;
    std::vector<Source> sources;
    CompileOptions options;
    std::unique_ptr<Module> module;
  };

  Device& cpu(bool check);
  Result<Module*> load(Device& device, std::span<const Source> sources, const CompileOptions& options);
  Status launch(Device& device, std::span<const Source> sources, const Settings& settings, RunResult& result);

  std::string folder_;
  double timeout_;
  std::string printed_;
  std::array<std::unique_ptr<Device>, 2> cpus_;  // without and with checks
  std::vector<Loaded> loaded_;
};

// Calls `work`, and returns what the process wrote to standard output meanwhile.
Result<std::string> capture_standard_output(const std::function<void()>& work);

}  // namespace kirc::regression
