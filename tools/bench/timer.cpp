// The benchmark's in-process measurements. Each prints one number: median seconds, or for `memory` KiB.
//
//   kirc_timer compile FILE nvptx|nvvm
//   kirc_timer cpu|check|fresh FILE GRID BLOCK NAME=VALUE...      `fresh` compiles before each launch
//   kirc_timer loop                        Mandelbrot as a plain C++ loop
//   kirc_timer memory COMMAND...
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>

#include "compiler/support/try.h"
#include "kirc/files.h"
#include "kirc/named_arguments.h"

namespace kirc {
namespace {

using Words = std::vector<std::string>;

// The first call warms up.
Result<double> median_seconds(const std::function<Status()>& action, size_t repeats) {
  KIRC_CHECK(action());
  std::vector<double> times;
  while (times.size() < repeats) {
    const auto start = std::chrono::steady_clock::now();
    KIRC_CHECK(action());
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[repeats / 2];
}

Result<double> time_compile(const Source& source, const std::string& backend) {
  const CompileOptions options{.arch = "sm_90",
                               .backend = backend == "nvvm" ? Backend::Nvvm : Backend::Nvptx};
  return median_seconds(
      [&]() -> Status {
        KIRC_CHECK(compile({&source, 1}, options));
        return {};
      },
      11);
}

Result<double> time_launch(const Source& source, const Words& words) {
  const auto device = open_cpu_device({.check = words[0] == "check"});
  auto module = KIRC_TRY(device->load({&source, 1}, {}));
  const Launch launch{KIRC_TRY(parse_dim3(words[2], "GRID")), KIRC_TRY(parse_dim3(words[3], "BLOCK"))};
  const auto arguments =
      KIRC_TRY(NamedArguments::bind(*device, module->kernels()[0], {words.begin() + 4, words.end()}));
  return median_seconds(
      [&]() -> Status {
        if (words[0] == "fresh") module = KIRC_TRY(device->load({&source, 1}, {}));
        return module->run("", launch, arguments.list());
      },
      5);
}

uint8_t escape(double x, double y) {
  constexpr uint8_t limit = 20;
  double real = 0;
  double imag = 0;
  for (uint8_t step = 0; step < limit; ++step) {
    std::tie(real, imag) = std::pair((real * real) - (imag * imag) + x, (2 * real * imag) + y);
    if ((real * real) + (imag * imag) >= 4) return step;
  }
  return limit;
}

Result<double> time_loop() {
  constexpr int height = 1024;
  constexpr int width = 1536;
  std::vector<uint8_t> image(size_t{height} * width);
  return median_seconds(
      [&] {
        std::atomic<int> next_row = 0;
        std::vector<std::jthread> workers(std::thread::hardware_concurrency());
        for (std::jthread& worker : workers) {
          worker = std::jthread([&] {
            for (int row = next_row++; row < height; row = next_row++) {
              for (int column = 0; column < width; ++column)
                image[(row * width) + column] =
                    escape(-2 + (column * 3.0 / width), -1 + (row * 2.0 / height));
            }
          });
        }
        return Status();
      },
      11);
}

// From a small parent, because a child's peak includes that of the process that it was forked from.
Result<double> peak_memory(char** command) {
  pid_t child = 0;
  int status = 0;
  rusage usage{};
  if (::posix_spawn(&child, command[0], nullptr, nullptr, command, ::environ) != 0 ||
      ::wait4(child, &status, 0, &usage) < 0 || status != 0) {
    return Error(ErrorKind::Input, "the command failed");
  }
  return static_cast<double>(usage.ru_maxrss);
}

Result<double> measure(int argc, char** argv) {
  const Words words(argv + 1, argv + argc);
  if (words == Words{"loop"}) return time_loop();
  if (words.size() >= 2 && words[0] == "memory") return peak_memory(argv + 2);
  const bool compiles = words.size() == 3 && words[0] == "compile";
  if (!compiles && words.size() < 4)
    return Error(ErrorKind::Option, "tools/bench/benchmark.py runs this program");
  const Source source{words[1], KIRC_TRY(read_file(words[1]))};
  return compiles ? time_compile(source, words[2]) : time_launch(source, words);
}

}  // namespace
}  // namespace kirc

int main(int argc, char** argv) {
  const kirc::Result<double> result = kirc::measure(argc, argv);
  result ? std::printf("%.9g\n", *result) : std::fputs(result.error().text().c_str(), stderr);
  return result ? 0 : 1;
}
