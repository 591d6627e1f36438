// Which kernels may have their threads merged, and which must keep their lanes and the order of their
// accesses.
#include <regex>

#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

constexpr std::string_view facts =
    "small, apart, blockDim.x == 64, blockDim.y == 1, blockDim.z == 1, gridDim.x == 100, x.size == 64000, "
    "m.shape[0] == 6400, m.shape[1] == 10";

std::string kernel_with(std::string_view body) {
  return cat("kernel k(x: f32[::1], out: f32[::1], m: f32[:, ::1], n: i64) {\n",
             "shared s: f32[256]\nlet t = threadIdx.x\nlet i = grid.x\n", body, "\n}");
}

// Any error but a refusal fails the test.
bool suits(const Source& source, const CompileOptions& options) {
  const Result<Compiled> compiled = compile({&source, 1}, options);
  EXPECT_TRUE(compiled || compiled.error().does_not_suit) << error_of(compiled);
  return static_cast<bool>(compiled);
}

bool merges(std::string_view body, const std::string& tuning = "x2", std::string_view assume = facts) {
  return suits({"k.kir", kernel_with(body)},
               {.assume = std::string(assume), .variant_of = "k", .tuning = tuning});
}

constexpr auto exchanges = std::to_array<std::string_view>({
    "s[t] = x[i]; out[i] = s[t ^ 1]",
    "s[t] = x[i]; out[i] = s[t + 1]",
    "s[t] = x[i]; out[i] = s[(t + n) % 64]",
    "s[t] = x[i]; out[i] = s[i64(x[i + 1])]",
    "if t % 32 == 0 { s[t // 32] = x[i] }\nout[i] = s[t // 32]",
    "if t == 0 { s[0] = x[i] } else { out[i] = s[0] }",
    "s[t] = x[i]; syncthreads(); if t < 16 { s[t] += s[t + 16]; s[t] += s[t + 8] }\nsyncthreads(); out[i] = "
    "s[0]",
    "s[t] = x[i]; syncthreads(); let v = s[t + 1]; s[t] = 2 * v; syncthreads(); out[i] = s[t]",
    "s[t] = x[i]; syncthreads(); var d = n; while d > 0 { if t < d { s[t] += s[t + d] }\nd //= 2 }\nout[i] = "
    "s[t]",
    "for r in range(n) { s[t] = x[i + r]; syncthreads(); out[i] += s[63 - t] }",
    "s[t] = 0; atomic_add(s[t % 4], x[i]); syncthreads(); out[i] = s[t]",
    "s[t] = 0; if t < 8 { s[t + 1] = x[i] }\nsyncthreads(); out[i] = s[t]",
    "shared a: f32[]\nshared b: f32[]\na[t] = x[i]; out[i] = b[t ^ 1]",
    "if t < 16 { x[i] += x[i + 16]; x[i] += x[i + 8] }",
    "for j in range(11) { m[i, j] += 1 }\nout[i] = m[i, 0]",
});

constexpr auto own_data = std::to_array<std::string_view>({
    "out[i] = x[i] + x[i + 1]",
    "x[i] *= 2",
    "x[2 * i] = x[2 * i + 1]",
    "for j in range(i, x.size, gridsize.x) { x[j] += 1 }",
    "for j in range(1, m.shape[1]) { m[i, j] += m[i, j - 1] }",
    "for j in range(n) { out[i] += x[j] }",
    "s[t] = x[i]; syncthreads(); out[i] = s[63 - t]",
    "s[t + 1] = x[i + 1]; if t == 0 { s[0] = x[i] }\nsyncthreads(); out[i] = s[t] - s[t + 1]",
    "for r in range(n) { s[t] = x[i + r]; syncthreads(); out[i] += s[63 - t]; syncthreads() }",
    "for r in range(4) { s[64 * r + t] = x[i + r] }\nout[i] = s[64 * (n & 3) + t]",
    "s[t] = x[i]; var d = 32; while d > 0 { syncthreads(); if t < d { s[t] += s[t + d] }\nd //= 2 }\nout[i] "
    "= s[t]",
    "s[t] = 0; syncthreads(); atomic_add(s[i64(x[i])], 1); syncthreads(); out[i] = s[t]",
});

TEST(Lanes, StayWhereOneMayReadWhatAnotherWrote) {
  for (const std::string_view body : exchanges) {
    for (const char* tuning : {"x2", "spread2"}) EXPECT_FALSE(merges(body, tuning)) << body;
    EXPECT_TRUE(merges(body, "plain")) << body;
  }
}

TEST(Lanes, AreMergedWhereEachKeepsToItsOwn) {
  for (const std::string_view body : own_data) {
    EXPECT_TRUE(merges(body)) << body;
    EXPECT_THAT(must(compile_text(kernel_with(body))).output, Not(HasSubstr("dynamic_smem_size"))) << body;
  }
}

TEST(Lanes, StayWhereArraysMayOverlap) {
  EXPECT_FALSE(merges("out[i] = x[i]", "x2", "blockDim.x == 64, blockDim.y == 1, blockDim.z == 1"));
}

// "lsls" for a load, a store, a load and a store.
std::string accesses_in(const std::string& ptx, std::string_view space) {
  std::string order;
  const std::regex access(cat("\t(l|s)[dt]\\.", space));
  for (auto found = std::sregex_iterator(ptx.begin(), ptx.end(), access); found != std::sregex_iterator();
       ++found)
    order += (*found)[1];
  return order;
}

TEST(Lanes, SeeEachOthersStoresInOrder) {
  const auto order = [](std::string_view body, std::string_view space, std::string_view assume) {
    return accesses_in(must(compile_text(kernel_with(body), {.assume = std::string(assume)})).output, space);
  };
  for (const std::string_view assume : {std::string_view(), facts}) {
    EXPECT_EQ(order("s[t] += s[t + 4]; s[t] += s[t + 2]; s[t] += s[t + 1]; syncthreads(); out[i] = s[0]",
                    "shared", assume),
              "llslslsl");
    EXPECT_EQ(order("for d in range(3) { x[i] += x[i + (4 >> d)] }", "global", assume), "llslsls");
    for (const char* lane : {"laneid", "i % 32", "threadIdx.y + 2 * blockDim.y * t", "(t + n) & 31"}) {
      EXPECT_THAT(order(cat("let u = ", lane, "\ns[u] += s[u + 4]; s[u] += s[u + 2]; out[i] = s[u]"),
                        "shared", assume),
                  testing::StartsWith("llsls"))
          << lane;
    }
    EXPECT_EQ(order("let v = s[t + 1]; s[t] = v; out[i] = s[t + 1]", "shared", assume), "lsl");
  }
}

TEST(Lanes, StayInAMatrixProduct) {
  constexpr std::string_view product = R"(
    %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
    %a = uitofp i32 %t to double
    %both = call {double, double} @llvm.nvvm.mma.m8n8k4.row.col.f64(double %a, double %a, double 0.0, double 0.0)
    %one = extractvalue {double, double} %both, 0)";
  constexpr std::string_view store = R"(
    %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
    %at = getelementptr double, ptr %out, i32 %i
    store double %one, ptr %at
    ret void })";
  const auto merges_ir = [&](const std::string& start) {
    return suits({"k.ll", cat(start, store)}, {.arch = "sm_80",
                                               .assume = "blockDim.x == 64, blockDim.y == 1, blockDim.z == 1",
                                               .variant_of = "k",
                                               .tuning = "x2"});
  };
  constexpr std::string_view kernel = "define ptx_kernel void @k(ptr %out) {\n";
  EXPECT_TRUE(merges_ir(cat(kernel, "%one = fadd double 1.0, 2.0")));
  EXPECT_FALSE(merges_ir(cat(kernel, product)));
  EXPECT_FALSE(merges_ir(cat("define internal double @f(double %a) noinline {\n",
                             product.substr(product.find("%both")), "\nret double %one }\n", kernel,
                             "%one = call double @f(double 1.0)")));
}

TEST(Variants, KeepLocalArraysWithinTheDefaultStack) {
  const auto with_table = [](int size) {
    return cat("local a: f32[", size, "]\nfor j in range(n) { a[j] = x[j] + f32(i) }\nout[i] = a[i % ", size,
               "]");
  };
  EXPECT_TRUE(merges(with_table(128)));
  EXPECT_FALSE(merges(with_table(129)));
}

TEST(Variants, AreNotMadeOfARecursiveKernel) {
  const auto has_variant = [](std::string_view second_call) {
    return suits({"k.kir", cat("fn f(n: i64) -> i64 { return if n < 2 { n } else { ", second_call,
                               " * 3 } }\nkernel k(x: i64[::1]) { x[0] = f(x[0]) }")},
                 {.assume = "small", .variant_of = "k"});
  };
  EXPECT_TRUE(has_variant("n"));
  EXPECT_FALSE(has_variant("f(n - 1)"));
}

}  // namespace
}  // namespace kirc::test
