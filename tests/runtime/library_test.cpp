// The C++ interface as a host program uses it.
#include <xmmintrin.h>

#include <cfenv>
#include <numeric>
#include <thread>

#include "kirc/kirc.hpp"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

using testing::ElementsAre;

constexpr const char* add = "kernel add(x: i32[::1], n: i32) { x[grid.x] += n }";

class Library : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { KIRC_NEEDS(GetParam() == "cpu" || gpu() != nullptr, "a GPU"); }
  Device& device() { return GetParam() == "cpu" ? *cpu_ : *gpu(); }
  std::shared_ptr<const Kernel> load(std::string_view source) {
    return must(must(device().load(source))->kernel());
  }
  Array<int32_t> upload(const std::vector<int32_t>& values) {
    return must(Array<int32_t>::upload(device(), values));
  }

 private:
  std::unique_ptr<Device> cpu_ = open_cpu_device();
};

TEST_P(Library, PassesEveryKindOfArgument) {
  struct Pair {
    int16_t low;
    double high;
  };
  const auto kernel = load(R"(
    record Pair { low: i16, high: f64 }
    kernel k(out: f64[:, ::1], flag: bool, small: i8, z: c64, v: f32x2, both: (u64, (f16, i32[:])), pairs: Pair[::1]) {
      out[0, 0] = f64(flag); out[0, 1] = f64(small); out[0, 2] = f64(z.imag); out[0, 3] = f64(v.y)
      out[1, 0] = f64(both[0]); out[1, 1] = f64(both[1][0]); out[1, 2] = f64(both[1][1][1])
      out[1, 3] = pairs[1].high + f64(pairs[1].low)
    })");
  const auto out = must(Array<double, 2>::zeros(device(), {2, 4}));
  const auto numbers = upload({10, 20, 30});
  const View<int32_t> backwards{numbers.data() + 2, {2}, {{-8}}};
  const auto pairs = must(Array<Pair>::upload(device(), std::vector<Pair>{{1, 2}, {3, 0.5}}));
  struct {
    float x = 5;
    float y = 6;
  } vector;
  constexpr Half one_and_a_half{0x3E00};
  must((*kernel)({}, out, true, int8_t{-3}, std::complex<float>(1, 2), vector,
                 std::tuple(uint64_t{1} << 63, std::tuple(one_and_a_half, backwards)), pairs));
  EXPECT_THAT(must(out.download()), ElementsAre(1, -3, 2, 6, 0x1p63, 1.5, 10, 3.5));
}

TEST_P(Library, RefusesBeforeTheLaunch) {
  const auto kernel = load(add);
  const auto x = upload({0, 0});
  const auto square = must(Array<int32_t, 2>::zeros(device(), {1, 1}));
  EXPECT_THAT(error_of((*kernel)({}, x)), HasSubstr("takes 2 arguments, not 1"));
  EXPECT_THAT(error_of((*kernel)({}, x, 1L)), HasSubstr("'n' is i32, and was given i64"));
  EXPECT_THAT(error_of((*kernel)({}, square, 1)), HasSubstr("an array of i32 with 2 axes"));
  EXPECT_THAT(error_of((*kernel)({}, x.data(), 1)), HasSubstr("'x' is i32[::1], and was given u64"));
  EXPECT_THAT(error_of((*kernel)({}, View<int32_t>{x.data(), {2}, {{0}}}, 1)), HasSubstr("the strides (0)"));
  EXPECT_THAT(error_of((*kernel)({}, View<int32_t>{nullptr, {2}}, 1)), HasSubstr("null pointer"));
  EXPECT_THAT(error_of((*kernel)({}, View<int32_t>{x.data(), {2}, {}, 7}, 1)), HasSubstr("is on GPU 7"));
  EXPECT_THAT(must(x.download()), ElementsAre(0, 0));
}

TEST_P(Library, QueuesCopiesAndLaunchesOnAStream) {
  const auto kernel = load(add);
  const auto x = upload({0, 0, 0});
  const auto pinned = must(device().allocate_pinned(12));
  const std::span host(static_cast<int32_t*>(pinned->data()), 3);
  std::iota(host.begin(), host.end(), 1);
  const auto first = must(device().create_stream());
  const auto second = must(device().create_stream());
  const auto start = must(device().create_event());
  const auto end = must(device().create_event());
  EXPECT_THAT(error_of(end->seconds_since(*start)), HasSubstr("not been recorded"));

  must(start->record(first));
  must(device().copy(x.data(), host.data(), 12, first));
  for (int round = 0; round < 100; ++round) must((*kernel)({.block = {3}, .stream = first}, x, 1));
  must(end->record(first));
  must(end->hold_back(second));
  must(device().copy(host.data(), x.data(), 12, second));
  must((*kernel)({.block = {3}, .stream = second}, host, 1000));
  must(device().synchronize(second));
  EXPECT_THAT(host, ElementsAre(1101, 1102, 1103));
  EXPECT_TRUE(must(end->is_reached()));
  EXPECT_GT(must(end->seconds_since(*start)), 0);
}

TEST_P(Library, ReportsAFailedAssertionOnce) {
  const auto x = upload({0});
  const Status launched = (*load("kernel k(x: i32[::1]) {\n  assert x[0] > 0\n}"))({}, x);
  EXPECT_THAT(error_of(launched) + error_of(device().synchronize()),
              HasSubstr("<source>:2:3: error: assertion failed"));
  must(device().synchronize());
}

TEST_P(Library, KnowsAKernelsResources) {
  const auto kernel = load(
      "@launch_bounds(128)\nkernel k(x: f32[:]) { shared s: f32[100]; s[threadIdx.x] = x[0]; syncthreads(); "
      "x[1] = s[5] }");
  EXPECT_EQ(kernel->resources().static_shared_bytes, 400);
  EXPECT_EQ(kernel->resources().max_threads, 128);
  EXPECT_EQ(kernel->resources().registers > 0, GetParam() == "gpu");
  EXPECT_GE(must(kernel->blocks_per_processor(128)), 1);
  EXPECT_EQ(must(kernel->best_block_size()), 128);
  EXPECT_GT(must(device().memory()).total, must(device().memory()).free);
}

TEST_P(Library, CompilesAndLaunchesOnManyThreads) {
  const auto total = upload({0});
  const auto shared = load("kernel k(x: i32[::1]) { atomic_add(x[0], 1) }");
  {
    std::vector<std::jthread> threads(8);
    for (int number = 0; number < std::ssize(threads); ++number) {
      threads[number] = std::jthread([&, number] {
        for (int round = 0; round < 4; ++round) {
          const auto own = load(cat("kernel k(x: i32[::1]) { atomic_add(x[0], ", number + round, ") }"));
          EXPECT_EQ(error_of((*own)({}, total)) + error_of((*shared)({.block = {32}}, total)), "");
        }
      });
    }
  }
  EXPECT_THAT(must(total.download()), ElementsAre((4 * 28) + (8 * 6) + (32 * 32)));
}

TEST_P(Library, LoadsAPackage) {
  const std::vector<Source> sources{{"a.kir", "const N = 1\nkernel k(x: i32[::1]) { x[0] = N }"}};
  for (const std::vector<std::string>& archs :
       {std::vector<std::string>{"sm_75", "sm_121"}, {"sm_121"}, {}}) {
    const std::string package = must(make_package(sources, {.defines = {{"N", "42"}}}, archs));
    const auto x = upload({0});
    must(must(device().load_package(package))->launch("k", {}, x));
    EXPECT_THAT(must(x.download()), ElementsAre(42));
  }
}

// It was written by release 0.1.0, and must never be written again.
TEST_P(Library, LoadsAPackageOfTheFirstFormat) {
  const auto x = upload({5});
  must(must(device().load_package(must(read_file("tests/runtime/format_1.package"))))
           ->launch("add", {}, x, 2));
  EXPECT_THAT(must(x.download()), ElementsAre(5 + (2 * 3)));
}

// It must never be written again. Its options assume `n <= 100`.
TEST_P(Library, LoadsAPackageOfTheSecondFormat) {
  const auto x = upload({5});
  const auto module = must(device().load_package(must(read_file("tests/runtime/format_2.package"))));
  must(module->launch("add", {}, x, 2));
  EXPECT_THAT(must(x.download()), ElementsAre(5 + (2 * 3)));
  EXPECT_FALSE(module->launch("add", {}, x, 101));
}

TEST_P(Library, RefusesToWriteAReadOnlyView) {
  const auto kernel = load("kernel copy(to: i32[::1], x: i32[::1]) { to[0] = x[0] }");
  const auto x = upload({5});
  const auto out = upload({0});
  const View<const int32_t> frozen{.data = x.data(), .shape = {1}, .is_read_only = true};
  EXPECT_THAT(error_of((*kernel)({}, frozen, out)),
              HasSubstr("'to' is read-only, and the kernel writes to it"));
  must((*kernel)({}, out, frozen));
  EXPECT_THAT(must(out.download()), ElementsAre(5));
}

TEST(CpuLibrary, ReportsAWriteToReadOnlyMemory) {
  static constexpr std::array<int32_t, 1> table{7};
  const auto module =
      must(open_cpu_device()->load("kernel k(x: i32[::1], n: i32) { if n > 0 { x[0] = n } }"));
  must(module->launch("k", {}, table, 0));
  EXPECT_THAT(error_of(module->launch("k", {}, table, 1)), HasSubstr("writes x[0], and 'x' is read-only"));
}

TEST_P(Library, PassesArraysAndAddressesAsPointers) {
  const auto kernel = load(R"(target triple = "nvptx64-nvidia-cuda"
    define ptx_kernel void @copy(ptr %to, ptr %x) {
      %value = load i32, ptr %x
      store i32 %value, ptr %to
      ret void
    })");
  const auto x = upload({5, 6});
  const auto out = upload({0, 0});
  must((*kernel)({}, out, x));
  must((*kernel)({}, out.data() + 1, x.data() + 1));
  EXPECT_THAT(must(out.download()), ElementsAre(5, 6));
}

TEST_P(Library, RefusesALaunchThatBreaksAnAssumption) {
  const auto module =
      must(device().load(add, {.assume = "aligned, x.size <= 8, n % 4 == 0, blockDim.x == 2"}));
  const auto x = upload({0, 0, 0});
  const auto refusal = [&](int64_t threads, const auto& array, int32_t n) {
    const Status status = module->launch("add", {.block = {threads}}, array, n);
    return status ? "" : status.error().diagnostics[0].message;
  };
  EXPECT_EQ(refusal(2, x, 6), "'add' assumes n % 4 == 0, and n is 6");
  EXPECT_EQ(refusal(1, x, 4), "'add' assumes blockDim.x == 2, and blockDim.x is 1");
  EXPECT_EQ(refusal(2, upload(std::vector<int32_t>(9)), 4), "'add' assumes x.size <= 8, and x.size is 9");
  EXPECT_THAT(refusal(2, View<int32_t>{x.data() + 1, {2}}, 4), testing::HasSubstr("x.address % 16 == 0"));
  EXPECT_EQ(refusal(2, x, 4), "");
  EXPECT_THAT(must(x.download()), ElementsAre(4, 4, 0));
}

INSTANTIATE_TEST_SUITE_P(All, Library, testing::Values("cpu", "gpu"),
                         [](const auto& test) { return test.param; });

TEST(CpuLibrary, TheHostsFloatingPointModeChangesNothing) {
  const auto device = open_cpu_device();
  const auto x = must(Array<double>::upload(*device, std::vector<double>{1, 3, 0x1p-1060, 0}));
  std::fenv_t before;
  std::fegetenv(&before);
  std::fesetround(FE_UPWARD);
  ::feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
  constexpr unsigned flush_subnormals = 0x8040;
  _mm_setcsr(_mm_getcsr() | flush_subnormals);
  const unsigned mode = _mm_getcsr();
  const auto module = device->load(
      "kernel k(x: f64[:]) { x[0] /= x[1]; x[1] = 0.3; x[2] *= 2; x[3] = 1.0 / 0.0 + 1 / x[3] }");
  const Status launched = module ? (*module)->launch("k", {}, x) : Status(module.error());
  const bool is_restored = _mm_getcsr() == mode;
  std::fesetenv(&before);
  must(launched);
  EXPECT_TRUE(is_restored);
  EXPECT_THAT(must(x.download()), ElementsAre(1.0 / 3, 0.3, 0x1p-1059, INFINITY));
}

TEST(Package, DamageIsAnError) {
  const std::vector<Source> sources{{"a.kir", add}};
  const std::string package = must(make_package(sources, {}, std::array<std::string, 1>{"sm_75"}));
  const auto device = open_cpu_device();
  for (size_t at = 0; at < package.size(); at += 7) {
    std::string changed = package;
    changed[at] ^= 4;
    EXPECT_THAT(error_of(device->load_package(changed)), HasSubstr("package")) << at;
    EXPECT_THAT(error_of(device->load_package(package.substr(0, at))), HasSubstr("package")) << at;
  }
  EXPECT_THAT(error_of(device->load_package("kirc package 99\n...")), HasSubstr("newer kirc"));
}

TEST(GpuLibrary, MemoryOfAnotherDeviceIsRefused) {
  KIRC_NEEDS(gpu() != nullptr, "a GPU");
  const auto on_gpu = must(Array<int32_t>::zeros(*gpu(), {1}));
  EXPECT_THAT(error_of(must(open_cpu_device()->load(add))->launch("", {}, std::span(on_gpu.data(), 1), 1)),
              HasSubstr("not in the host's memory"));
  const auto on_cpu = must(Array<int32_t>::zeros(*open_cpu_device(), {1}));
  EXPECT_THAT(error_of(must(gpu()->load(add))->launch("", {}, on_cpu, 1)), HasSubstr("in the host's memory"));
}

TEST(GpuLibrary, LoadsPtxAndCubins) {
  KIRC_NEEDS(gpu() != nullptr && has(Component::Ptxas), "a GPU and ptxas");
  const auto x = must(Array<int32_t>::zeros(*gpu(), {1}));
  for (const Stage stage : {Stage::Ptx, Stage::Cubin}) {
    const Compiled compiled = must(compile_text(add, {.arch = gpu()->arch()}, stage));
    must(must(gpu()->load_code({"code", compiled.output}, compiled.kernels))->launch("add", {}, x, 3));
    const auto others = must(compile_text("kernel add(x: i32[::1], n: i64) {}", {}, Stage::Kir)).kernels;
    EXPECT_THAT(error_of(gpu()->load_code({"code", compiled.output}, others)),
                HasSubstr("does not fit its code"));
    EXPECT_NE(error_of(gpu()->load_code({"code", compiled.output.substr(0, compiled.output.size() - 50)})),
              "");
  }
  const auto from_c = must(gpu()->load_code({"c.ptx", R"(
    .version 7.0
    .target sm_75
    .address_size 64
    .entry raise(.param .u64 to, .param .u32 by) {
      .reg .u64 address; .reg .u32 amount;
      ld.param.u64 address, [to]; ld.param.u32 amount, [by]; red.add.u32 [address], amount; ret;
    })"}));
  must(from_c->launch("raise", {}, x, 10));
  must(from_c->launch("raise", {}, x.data(), 100));
  EXPECT_THAT(error_of(from_c->launch("raise", {}, x, 1.0)), HasSubstr("is 4 bytes, and was given f64"));
  EXPECT_THAT(must(x.download()), ElementsAre(116));
}

}  // namespace
}  // namespace kirc::test
