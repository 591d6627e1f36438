#include <thread>

#include "compiler/support/half.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

class EveryDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { KIRC_NEEDS(GetParam() == "cpu" || gpu() != nullptr, "a GPU"); }
  Device& device() { return GetParam() == "cpu" ? *cpu_ : *gpu(); }

  std::unique_ptr<Buffer> upload(const std::vector<int32_t>& values) {
    auto buffer = must(device().allocate(values.size() * sizeof(int32_t)));
    must(buffer->write(std::as_bytes(std::span(values))));
    return buffer;
  }

  static std::vector<int32_t> download(const Buffer& buffer) {
    std::vector<int32_t> values(buffer.size() / sizeof(int32_t));
    must(buffer.read(std::as_writable_bytes(std::span(values))));
    return values;
  }

  static Argument view(const Buffer& buffer, int64_t first, int64_t extent, int64_t step) {
    return ArrayArgument{
        Type::of(Scalar::I32), static_cast<int32_t*>(buffer.data()) + first, {extent}, {4 * step}};
  }

 private:
  std::unique_ptr<Device> cpu_ = open_cpu_device({.check = true});
};

TEST_P(EveryDevice, FollowsAnyStride) {
  const auto module = must(load_text(
      device(), "kernel k(restrict to: i32[:], restrict from: i32[:]) { to[grid.x] = from[grid.x] }"));
  const auto buffer = upload({0, 1, 0, 2, 0, 3});
  must(module->run("k", {.block = {3}}, std::array{view(*buffer, 0, 3, 2), view(*buffer, 5, 3, -2)}));
  EXPECT_THAT(download(*buffer), testing::ElementsAre(3, 1, 2, 2, 1, 3));
}

TEST_P(EveryDevice, RefusesArgumentsThatDoNotFit) {
  const auto module = must(load_text(device(), "kernel k(x: i32[::1], n: i64) { x[0] = i32(n) }"));
  const auto buffer = upload({0, 0, 0, 0});
  const Argument n = ValueArgument::of(Scalar::I64, int64_t{1});
  const auto refusal = [&](const std::vector<Argument>& arguments, const Launch& launch = {}) {
    return error_of(module->run("k", launch, arguments));
  };
  EXPECT_THAT(refusal({n}), HasSubstr("takes 2 arguments, not 1"));
  EXPECT_THAT(refusal({view(*buffer, 0, 2, 2), n}), HasSubstr("with the strides (8)"));
  EXPECT_THAT(refusal({view(*buffer, 0, 2, 1), ValueArgument::of(Scalar::F32, 1.0F)}),
              HasSubstr("'n' is i64, and was given f32"));
  EXPECT_THAT(refusal({ArrayArgument{Type::of(Scalar::U32), buffer->data(), {2}}, n}),
              HasSubstr("an array of u32"));
  EXPECT_THAT(refusal({ArrayArgument{Type::of(Scalar::I32), static_cast<char*>(buffer->data()) + 1, {2}}, n}),
              HasSubstr("not aligned"));
  EXPECT_THAT(refusal({view(*buffer, 0, 2, 1), n}, {.block = {64, 32}}), HasSubstr("2048 threads"));
  EXPECT_THAT(refusal({view(*buffer, 0, 2, 1), n}, {.shared_bytes = 1 << 20}),
              HasSubstr("dynamic shared memory"));
  EXPECT_THAT(download(*buffer), testing::Each(0));
}

TEST_P(EveryDevice, GoesOnAfterAFailedAssertion) {
  const auto module =
      must(load_text(device(), "kernel k(x: i32[::1]) {\n  assert x[0] > 0, \"positive\"\n  x[0] += 1\n}"));
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(error_of(module->run("k", {}, std::array{view(*upload({0}), 0, 1, 1)})),
                HasSubstr("test.kir:2:3: error: assertion failed: positive"));
    const auto good = upload({5});
    must(module->run("k", {}, std::array{view(*good, 0, 1, 1)}));
    EXPECT_EQ(download(*good)[0], 6);
  }
}

TEST_P(EveryDevice, SaysWhenMemoryRunsOut) {
  EXPECT_THAT(error_of(device().allocate(size_t{1} << 50)), HasSubstr("out of memory"));
}

INSTANTIATE_TEST_SUITE_P(All, EveryDevice, testing::Values("cpu", "gpu"),
                         [](const auto& test) { return test.param; });

TEST(CpuDevice, StopsAnEndlessKernelWhenCancelled) {
  const auto module = must(load_text(*open_cpu_device(), "kernel k() { while true {} }"));
  std::atomic<bool> cancel = false;
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    cancel = true;
  });
  EXPECT_THAT(error_of(module->run("k", {.grid = {100}, .cancel = &cancel}, {})), HasSubstr("cancelled"));
}

TEST(CpuDevice, LeavesTheMemoryBesideAnArrayAlone) {
  for (const int level : {0, 3}) {
    const auto module = must(
        load_text(*open_cpu_device(), "kernel k(x: i32[::1], at: i64) { x[at] = 7 }", {.opt_level = level}));
    std::array<int32_t, 12> memory{};
    for (const int64_t at : {int64_t{4}, int64_t{-5}, int64_t{1} << 40, -(int64_t{1} << 60)}) {
      const std::array<Argument, 2> arguments{ArrayArgument{Type::of(Scalar::I32), &memory[4], {4}},
                                              ValueArgument::of(Scalar::I64, at)};
      EXPECT_THAT(error_of(module->run("k", {}, arguments)), HasSubstr("out of bounds")) << at;
    }
    EXPECT_THAT(memory, testing::Each(0));
  }
}

TEST(CpuDevice, HandsPrintedTextToItsCallback) {
  std::string text;
  const auto device = open_cpu_device({.print = [&](std::string_view more) { text += more; }});
  must(must(load_text(*device, "kernel k() { print(\"thread\", threadIdx.x) }"))
           ->run("k", {.block = {2}}, {}));
  EXPECT_EQ(text, "thread 0\nthread 1\n");
}

TEST(CudaDevice, GivesTheDriversLogForBadPtx) {
  KIRC_NEEDS(gpu() != nullptr, "a GPU");
  EXPECT_THAT(error_of(load_text(*gpu(), "kernel k() { asm(\"frobnicate.b32;\") }")),
              HasSubstr("frobnicate"));
}

TEST(CudaDevice, CountsThreadsPast32Bits) {
  KIRC_NEEDS(gpu() != nullptr, "a GPU");
  for (const Backend backend : {Backend::Nvptx, Backend::Nvvm}) {
    const auto module =
        must(load_text(*gpu(), "kernel k(x: i64[::1]) { if threadIdx.x == 255 { atomic_max(x[0], grid.x) } }",
                       {.backend = backend}));
    const auto buffer = must(gpu()->allocate(sizeof(int64_t)));
    must(module->run("k", {{22'121'216}, {256}},
                     std::array<Argument, 1>{ArrayArgument{Type::of(Scalar::I64), buffer->data(), {1}}}));
    int64_t largest = 0;
    must(buffer->read(std::as_writable_bytes(std::span(&largest, 1))));
    EXPECT_EQ(largest, 5'663'031'295);
  }
}

TEST(HalfFloats, EveryValueConvertsBackAndTiesGoToEven) {
  for (const Scalar format : {Scalar::F16, Scalar::BF16}) {
    for (uint16_t bits = 0; std::isfinite(from_half_bits(bits + 1, format)); ++bits) {
      const double value = from_half_bits(bits, format);
      const double tie = (value + from_half_bits(bits + 1, format)) / 2;
      ASSERT_EQ(to_half_bits(value, format), bits);
      ASSERT_EQ(to_half_bits(tie, format), (bits + 1) & ~1);
      ASSERT_EQ(to_half_bits(-std::nextafter(tie, 0.0), format), bits | 0x8000);
    }
  }
}

}  // namespace
}  // namespace kirc::test
