// The benchmark's measurements of the JIT library. Each prints its numbers on one line.
//
//   kirc_library_timer launch SAXPY       seconds a launch: bare, typed, typed with raw pointers, and from C
//   kirc_library_timer load FILE          seconds from source to a loaded kernel, the GPU being open
//   kirc_library_timer threads N FILE...  seconds a compile, on N threads together
//   kirc_library_timer rounds N           resident KiB after each tenth of N loads and unloads
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <future>
#include <iostream>
#include <thread>

#include "kirc/files.h"
#include "kirc/kirc.h"
#include "kirc/kirc.hpp"

namespace kirc {
namespace {

using Words = std::vector<std::string>;
using Numbers = std::vector<double>;

double seconds(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Function>
Function* from_driver(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), name));
}

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

// The ways take turns, in batches too short to fill the GPU's queue.
Numbers median_launches(Device& device, const std::vector<std::function<void()>>& ways) {
  constexpr int batch = 200;
  constexpr int rounds = 101;
  std::vector<Numbers> times(ways.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t way = 0; way < ways.size(); ++way) {
      times[way].push_back(seconds([&] {
                             for (int at = 0; at < batch; ++at) ways[way]();
                           }) /
                           batch);
      device.synchronize().or_throw();
    }
  }
  Numbers medians;
  for (Numbers& own : times) {
    std::ranges::sort(own);
    medians.push_back(own[rounds / 2]);
  }
  return medians;
}

Numbers time_launches(const std::string& source) {
  const auto device = open_cuda_device().or_throw();
  void* context = nullptr;
  from_driver<int(void**, int)>("cuDevicePrimaryCtxRetain")(&context, 0);
  from_driver<int(void*)>("cuCtxSetCurrent")(context);
  const auto kernel = device->load(source).or_throw()->kernel().or_throw();
  constexpr int64_t size = 256;
  const auto x = Array<float>::upload(*device, std::vector<float>(size, 1)).or_throw();
  const auto y = Array<float>::upload(*device, std::vector<float>(size, 1)).or_throw();
  const auto out = Array<float>::zeros(*device, {size}).or_throw();
  const float a = 2;

  std::vector<uint64_t> slots{std::bit_cast<uint32_t>(a)};
  std::vector<kirc_argument> c_arguments{kirc_value(KIRC_F32, &a)};
  for (const Array<float>* array : {&x, &y, &out}) {
    slots.insert(slots.end(), {0, 0, size, 4, reinterpret_cast<uintptr_t>(array->data()), size, 4});
    c_arguments.push_back(kirc_array(KIRC_F32, array->data(), 1, &size));
    c_arguments.back().location = 0;
  }
  std::vector<void*> parameters;
  parameters.reserve(slots.size());
  for (uint64_t& slot : slots) parameters.push_back(&slot);
  using U = unsigned;
  auto* const bare = from_driver<int(void*, U, U, U, U, U, U, U, void*, void**, void**)>("cuLaunchKernel");
  void* const function = kernel->handle();

  kirc_device* c_device = nullptr;
  kirc_module* c_module = nullptr;
  kirc_kernel* c_kernel = nullptr;
  const kirc_source c_source{nullptr, source.c_str()};
  require(kirc_open_cuda_device(0, &c_device) == nullptr &&
              kirc_load(c_device, &c_source, 1, nullptr, &c_module) == nullptr &&
              kirc_module_kernel(c_module, nullptr, &c_kernel) == nullptr,
          "cannot load the kernel from C");
  const kirc_launch_shape c_shape{{1}, {size}};

  const auto raw = [](const Array<float>& array) { return View<float>{array.data(), array.shape()}; };
  const std::vector<std::function<void()>> ways{
      [&] {
        require(bare(function, 1, 1, 1, size, 1, 1, 0, nullptr, parameters.data(), nullptr) == 0,
                "the launch failed");
      },
      [&] { (*kernel)({.block = {size}}, a, x, y, out).or_throw(); },
      [&] { (*kernel)({.block = {size}}, a, raw(x), raw(y), raw(out)).or_throw(); },
      [&] {
        require(kirc_launch(c_kernel, &c_shape, c_arguments.data(), 4) == nullptr, "the launch failed");
      }};
  const Numbers times = median_launches(*device, ways);
  for (const auto& launch : ways) {
    out.buffer().write(std::vector<std::byte>(size * 4)).or_throw();
    launch();
    require(out.download().or_throw() == std::vector<float>(size, 3), "the result is wrong");
  }
  return times;
}

Numbers time_load(const std::string& source) {
  const auto device = open_cuda_device().or_throw();
  std::shared_ptr<const Kernel> kernel;
  return {seconds([&] { kernel = device->load(source).or_throw()->kernel().or_throw(); })};
}

Numbers time_threads(int count, std::span<const std::string> files) {
  std::vector<Source> sources;
  for (const std::string& file : files) sources.push_back({file, read_file(file).or_throw()});
  const auto compile_all = [&] {
    for (const Source& source : sources) compile({&source, 1}, {.arch = "sm_90"}).or_throw();
  };
  compile_all();
  constexpr int rounds = 8;
  const double all = seconds([&] {
    std::vector<std::jthread> threads(count);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < rounds; ++round) compile_all();
      });
    }
  });
  return {all / static_cast<double>(count * rounds * sources.size())};
}

double resident_kib() {
  double size = 0;
  double pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * static_cast<double>(::sysconf(_SC_PAGESIZE)) / 1024;
}

// Each round has a source of its own, so none comes from the cache. Four threads share the rounds.
Numbers memory_over_rounds(int rounds) {
  const auto device = open_default_device().or_throw();
  std::atomic<int> done = 0;
  const auto run_until = [&](int last) {
    const auto x = Array<int32_t>::zeros(*device, {1}).or_throw();
    for (int round = ++done; round <= last; round = ++done) {
      const auto module =
          device->load("kernel k(x: i32[::1]) { x[0] = " + std::to_string(round) + " }").or_throw();
      module->launch("k", {}, x).or_throw();
      require(x.download().or_throw()[0] == round, "the result is wrong");
    }
  };
  for (int tenth = 1; tenth <= 10; ++tenth) {
    std::vector<std::future<void>> threads(4);
    for (std::future<void>& thread : threads)
      thread = std::async(std::launch::async, run_until, rounds * tenth / 10);
    for (std::future<void>& thread : threads) thread.get();
    done = rounds * tenth / 10;
    std::cout << resident_kib() << ' ' << std::flush;
  }
  return {};
}

Numbers measure(const Words& words) {
  require(words.size() >= 2, "tools/bench/benchmark.py runs this program");
  if (words[0] == "threads") return time_threads(std::stoi(words[1]), std::span(words).subspan(2));
  if (words[0] == "rounds") return memory_over_rounds(std::stoi(words[1]));
  const std::string source = read_file(words[1]).or_throw();
  return words[0] == "launch" ? time_launches(source) : time_load(source);
}

}  // namespace
}  // namespace kirc

int main(int argc, char** argv) try {
  for (const double number : kirc::measure({argv + 1, argv + argc})) std::cout << number << ' ';
  std::cout << '\n';
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
