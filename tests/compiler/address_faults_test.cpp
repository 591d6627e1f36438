// Addresses that LLVM's NVPTX backend gets wrong by itself. A variant on the CPU device runs the same passes.
#include <llvm/AsmParser/Parser.h>
#include <llvm/Support/SourceMgr.h>

#include <numeric>

#include "compiler/passes/passes.h"
#include "kirc/kirc.hpp"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

class AddressFaults : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { KIRC_NEEDS(GetParam() == "cpu" || gpu() != nullptr, "a GPU"); }

  // Runs `k(x: i32[:, ::1], n: i64)` on 0, 1, 2 and so on, in rows of 2, and gives all of x.
  std::vector<int32_t> run(const Source& source, int64_t n, CompileOptions options) {
    Device& device = GetParam() == "cpu" ? *cpu_ : *gpu();
    std::vector<int32_t> numbers(512);
    std::iota(numbers.begin(), numbers.end(), 0);
    const auto x = must(Array<int32_t>::upload(device, numbers));
    options.variant_of = "k";
    const auto module = must(device.load({&source, 1}, options));
    must(module->launch("k", {{1}, {1}}, View<int32_t, 2>{x.data(), {256, 2}}, n));
    return must(x.download());
  }

  // `body` has %x and %n.
  std::vector<int32_t> run_ir(const std::string& body, int64_t n) {
    return run(
        {"k.ll", cat("define ptx_kernel void @k(ptr %meminfo, ptr %parent, i64 %size, i64 %item, ptr %x, "
                     "i64 %rows, i64 %columns, i64 %down, i64 %across, i64 %n) {\n",
                     body, "\nret void\n}")},
        n, {.signatures = "kernel k(x: i32[:, ::1], n: i64) {}"});
  }

 private:
  std::shared_ptr<Device> cpu_ = open_cpu_device();
};

INSTANTIATE_TEST_SUITE_P(All, AddressFaults, testing::Values("cpu", "gpu"),
                         [](const auto& at) { return at.param; });

constexpr const char* row_facts = "small, aligned, x.shape[1] >= 1";
constexpr const char* two_rows =
    "kernel k(x: i32[:, ::1], n: i64) { x[1, 0], x[1, 1], x[2, 0], x[2, 1] = 11, 12, 13, 14 }";

TEST_P(AddressFaults, RowsAreNotTakenForNeighbours) {
  const std::vector<int32_t> x = run({"k.kir", two_rows}, 0, {.assume = row_facts});
  EXPECT_THAT(std::span(x).first(7), testing::ElementsAre(0, 1, 11, 12, 13, 14, 6));
}

TEST_P(AddressFaults, ANarrowSumWraps) {
  const std::vector<int32_t> x = run_ir(R"(%middle = getelementptr inbounds i32, ptr %x, i64 256
      %cell = getelementptr inbounds i32, ptr %x, i64 %n
      %byte = load i8, ptr %cell
      %sum = add i8 %byte, 5
      %index = sext i8 %sum to i64
      %at = getelementptr inbounds i32, ptr %middle, i64 %index
      store i32 -1, ptr %at)",
                                        126);
  EXPECT_EQ(std::ranges::find(x, -1) - x.begin(), 256 + (126 + 5 - 256));
}

TEST(AddressFault, TheGpusCodeStoresEachRowInItsPlace) {
  const std::string ptx = must(compile_text(two_rows, {.assume = row_facts})).output;
  EXPECT_THAT(ptx, HasSubstr("{13, 14}"));
}

// The optimiser rewrites this form, but kirc's narrowing, which comes later, may make it again.
TEST(AddressFault, AConstantStaysInsideATruncation) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  const auto module = llvm::parseAssemblyString(R"(define ptr @f(ptr %x, i32 %n) {
      %low = and i32 %n, 127
      %sum = add nuw nsw i32 %low, 3
      %byte = trunc i32 %sum to i8
      %index = sext i8 %byte to i64
      %at = getelementptr i32, ptr %x, i64 %index
      ret ptr %at
    })",
                                                error, context);
  must(rehearse_backend(Unit(must(ResolvedOptions::resolve({.arch = "sm_90"}, Language::NvvmIr))), *module));
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  EXPECT_THAT(text, HasSubstr("trunc i32 %sum to i8"));
}

}  // namespace
}  // namespace kirc::test
