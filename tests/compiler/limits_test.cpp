// What docs/limits.md promises.
#include "compiler/support/source_text.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

TEST(Limits, AnEndlessOrHugeFileIsRefused) {
  const ScratchFolder folder = must(ScratchFolder::create());
  const std::string sparse = folder.file("huge.kir");
  must(write_file(sparse, ""));
  std::filesystem::resize_file(sparse, uintmax_t{100} << 30);
  for (const char* subcommand : {"stats", "fmt", "test"})
    EXPECT_THAT(run_kirc({subcommand, sparse}).output, HasSubstr("is larger than 64 MiB")) << subcommand;
  EXPECT_THAT(run_kirc({"/dev/zero", "-o", "-"}).output, HasSubstr("is larger than 64 MiB"));
  std::filesystem::resize_file(sparse, max_source_bytes);
  EXPECT_EQ(must(read_source_file(sparse)).size(), max_source_bytes);
}

TEST(Limits, TooManyTokensAreOneError) {
  const Result<Compiled> compiled = compile_text("kernel k() {" + std::string(3'000'000, ';'));
  ASSERT_FALSE(compiled);
  ASSERT_EQ(compiled.error().diagnostics.size(), 1);
  EXPECT_THAT(compiled.error().diagnostics[0].message, HasSubstr("more than 2097152 tokens"));
}

TEST(Limits, UnrollingIsBounded) {
  const auto error = [](std::string_view loops) {
    return error_of(compile_text(cat("kernel k(x: f32[::1], m: i32) {\n", loops, "\n}")));
  };
  for (const char* loops :
       {"@unroll\nfor a in range(900000) { x[a] += 1 }",
        "@unroll\nfor a in range(500) {\n@unroll\nfor b in range(500) { x[a * 7 + b] += 1 } }",
        "@unroll(1024)\nfor a in range(m) {\n@unroll(1024)\nfor b in range(m) { x[a + b] += 1 } }"}) {
    EXPECT_THAT(error(loops), HasSubstr("unrolling a loop of 'k' would add more than 131072")) << loops;
  }
  EXPECT_EQ(error("for a in range(900000) {\n@unroll\nfor b in range(64) { x[a * 7 + b] += 1 } }"), "");
  EXPECT_EQ(error("@unroll(4)\nfor a in range(900000) { x[a] += 1 }"), "");
}

TEST(Limits, AnErrorFarAlongALineHasItsColumn) {
  std::string accents;
  for (int count = 0; count < 2000; ++count) accents += "é";
  const Result<Compiled> compiled = compile_text(cat("kernel k() { print(\"", accents, "\", nope) }"));
  ASSERT_FALSE(compiled);
  EXPECT_EQ(compiled.error().diagnostics[0].column, 2024);
}

// The vectoriser is the one such pass whose absence plainly shows.
TEST(Limits, OnlyAVeryLongKernelGoesWithoutTheQuadraticPasses) {
  const auto merges_loads = [](int instructions) {
    std::string text =
        "define ptx_kernel void @k(ptr %p, float %v0, float %w) {\n"
        "%q = getelementptr i8, ptr %p, i64 32\n%r = getelementptr i8, ptr %p, i64 33\n"
        "%a = load i8, ptr %q, align 2\n%b = load i8, ptr %r\n%c = mul i8 %a, %b\nstore i8 %c, ptr %r\n";
    for (int index = 0; index < instructions; ++index)
      text += cat("%v", index + 1, " = fmul float %v", index, ", %w\n");
    const Source source{"k.ll", cat(text, "store float %v", instructions, ", ptr %p\nret void\n}")};
    return must(compile({&source, 1})).output.find("ld.global.v2") != std::string::npos;
  };
  EXPECT_TRUE(merges_loads(4000));
  EXPECT_FALSE(merges_loads(17000));
}

}  // namespace
}  // namespace kirc::test
