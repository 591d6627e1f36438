#include "compiler/facts/facts.h"

#include <random>

#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

Quantities quantities_of(const std::string& parameters) {
  return Quantities(must(compile_text(cat("kernel k(", parameters, ") {}"), {}, Stage::Llvm)).kernels.at(0));
}

struct Vector {
  int64_t address;
  int64_t extent;
  int64_t stride;
};

// Of `x: f32[:], y: f32[:], n: i32`.
Measurement measure(const Quantities& quantities, const Vector& x, const Vector& y, int64_t n) {
  std::vector<uint64_t> slots;
  for (const Vector& array : {x, y}) {
    for (const int64_t slot :
         std::array<int64_t, 7>{0, 0, array.extent, 4, array.address, array.extent, array.stride})
      slots.push_back(slot);
  }
  slots.push_back(static_cast<uint32_t>(n));
  Measurement values;
  quantities.measure({7, 1, 1}, {64, 2, 1}, slots, values);
  return values;
}

TEST(Facts, AreMeasuredFromTheArguments) {
  const Quantities quantities = quantities_of("x: f32[:], y: f32[:], n: i32");
  const auto holds = [&](std::string_view facts, const Vector& x, const Vector& y) {
    return !first_broken(must(parse_facts(quantities, facts)), measure(quantities, x, y, -3));
  };
  const Vector first{4096, 10, 4};  // bytes 4096 to 4135
  EXPECT_TRUE(
      holds("apart, contiguous, small, n == -3, gridsize.x == 448, x.reach == 40", first, {4136, 1, 4}));
  EXPECT_FALSE(holds("apart", first, {4132, 1, 4}));
  EXPECT_TRUE(holds("apart", first, {4100, 0, 4}));
  EXPECT_TRUE(holds("apart, y.reach == 16", first, {4152, 3, -8}));
  EXPECT_FALSE(holds("apart", first, {4148, 3, -8}));
  EXPECT_TRUE(holds("aligned(x)", first, {8200, 1, 4}));
  EXPECT_FALSE(holds("aligned", first, {8200, 1, 4}));
  EXPECT_FALSE(holds("contiguous", first, {8192, 2, 8}));
  EXPECT_FALSE(holds("small", first, {8192, 3, int64_t{1} << 30}));
  EXPECT_FALSE(holds("apart", first, {8192, 1000, INT64_MIN / 2}));
}

TEST(Facts, HoldForTheLaunchesThatTheyComeFromAndSurviveAsText) {
  const Quantities quantities = quantities_of("x: f32[:], y: f32[:], n: i32");
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto near_a_power = [&] {
    const int64_t power = int64_t{1} << (random() % 40);
    return power + static_cast<int64_t>(random() % 3) - 1;
  };
  const auto launch = [&] {
    const Vector x{near_a_power() * 4, near_a_power(), near_a_power() * (random() % 2 == 0 ? 4 : -4)};
    const Vector y{near_a_power() * 4, near_a_power(), 4};
    return measure(quantities, x, y, near_a_power());
  };
  for (int round = 0; round < 2000; ++round) {
    const std::array launches{launch(), launch()};
    const Facts first = coarse_facts(quantities, launches[0]);
    const Facts both = either(first, coarse_facts(quantities, launches[1]));
    ASSERT_FALSE(first_broken(first, launches[0]));
    ASSERT_FALSE(first_broken(both, launches[0]) || first_broken(both, launches[1]));
    for (const Facts& facts : {first, both})
      ASSERT_EQ(must(parse_facts(quantities, to_text(quantities, facts))), facts);
  }
}

TEST(Facts, AnOptionIsForTheKernelsThatHaveTheParameter) {
  const Compiled compiled =
      must(compile_text("kernel a(n: i64) {}\nkernel b(m: i64) {}", {.assume = "n > 0"}));
  EXPECT_EQ(compiled.kernels.at(0).assumptions, "n >= 1");
  EXPECT_EQ(compiled.kernels.at(1).assumptions, "");
}

Result<Compiled> compile_variant(const std::string& globals, const std::string& body) {
  const Source source{"k.ll",
                      cat(globals,
                          "\ndefine ptx_kernel void @k(ptr %meminfo, ptr %parent, i64 %size, i64 %item, "
                          "ptr %x, i64 %extent, i64 %stride, i64 %address) {\n",
                          body, "\nret void\n}")};
  return compile(
      {&source, 1},
      {.signatures = "kernel k(x: i32[::1], address: u64) {}", .assume = "small, apart", .variant_of = "k"});
}

TEST(Variants, AreRefusedForAModuleWithState) {
  EXPECT_THAT(
      error_of(compile_variant("@count = addrspace(1) global i32 0", "store i32 1, ptr addrspace(1) @count")),
      HasSubstr("it uses 'count', which they would not share"));
}

TEST(Variants, DoNotTrustOverlapsWhereAPointerIsMadeFromAnInteger) {
  const auto stores_twice = [](const std::string& pointer) {
    const std::string ptx = must(compile_variant("", cat("%p = ", pointer,
                                                         "\nstore i32 1, ptr %x\n%v = load i32, ptr %p\n"
                                                         "store i32 %v, ptr %x")))
                                .output;
    return ptx.find("st.global") != ptx.rfind("st.global");
  };
  EXPECT_TRUE(stores_twice("inttoptr i64 %address to ptr"));
  EXPECT_FALSE(stores_twice("getelementptr i8, ptr %x, i64 4"));
}

TEST(Variants, LetImportedSumsWrap) {
  const Compiled compiled =
      must(compile_variant("",
                           "%sum = add nsw i64 %extent, 9223372036854775807\n%wraps = icmp slt i64 %sum, 0\n"
                           "%flag = zext i1 %wraps to i32\nstore i32 %flag, ptr %x"));
  EXPECT_THAT(compiled.output, HasSubstr("k_param_5]"));  // it wraps unless the array is empty
}

TEST(Variants, SaturateAConstantAsTheGpuWould) {
  const auto stored = [](const std::string& conversion) {
    const Source source{
        "k.ll",
        cat("define ptx_kernel void @k(i64 %n) {\n%real = sitofp i64 %n to double\n", conversion,
            "\nstore i32 %whole, ptr addrspace(1) inttoptr (i64 64 to ptr addrspace(1))\nret void\n}")};
    return must(compile({&source, 1}, {.signatures = "kernel k(n: i64) {}", .assume = "n == 5000000000"}))
        .output;
  };
  EXPECT_THAT(stored("%whole = fptosi double %real to i32"), HasSubstr(", 2147483647;"));
  EXPECT_THAT(stored("%short = fptoui double %real to i16\n%whole = zext i16 %short to i32"),
              HasSubstr(", 65535;"));
}

Result<Compiled> compile_kernel(const std::string& body, const std::string& assume) {
  return compile_text(cat("kernel k(x: i32[::1], out: i32[::1]) {\n", body, "\n}"),
                      {.assume = assume, .variant_of = "k"});
}

TEST(Variants, KeepReadingAFlag) {
  for (const char* work : {"atomic_add(out[0], 1); syncthreads(); out[1] = 2", "out[grid.x] += 1"}) {
    const std::string ptx =
        must(compile_kernel(cat("while x[0] == 0 { ", work, " }"), "small, apart")).output;
    EXPECT_THAT(ptx, Not(HasSubstr("ld.global.nc"))) << work;
    EXPECT_THAT(ptx.substr(ptx.find("\n$L__BB")), HasSubstr("setp")) << work;
  }
  EXPECT_THAT(
      must(compile_kernel("var i = grid.x\nwhile i64(x[i]) != i { i = i64(x[i]) }\nout[grid.x] = i32(i)",
                          "apart"))
          .output,
      HasSubstr("ld.global.nc"));
}

TEST(Variants, AreRefusedForABarrierBetweenBlocksButNotForALockOrAQueue) {
  const Result<Compiled> spinning =
      compile_kernel("while atomic_add(x[0], 0) < 100 { nanosleep(10) }", "small");
  EXPECT_TRUE(!spinning && spinning.error().does_not_suit) << error_of(spinning);
  EXPECT_EQ(error_of(compile_kernel("while atomic_cas(x[0], 0, 1) != 0 {}", "small")), "");
  EXPECT_EQ(error_of(compile_kernel("while atomic_add(x[0], 1) < 100 { out[grid.x] += 1 }", "small")), "");
}

TEST(Variants, InlineAsTheGenericCodeDoes) {
  std::string text = "fn long(x: f32, d: f32) -> f32 {\nvar a = x\n";
  for (int line = 0; line < 800; ++line) text += "a = a * a + x; a = a - floor(a)\n";
  text +=
      "return a / d }\nkernel k(x: f32[::1]) { x[0] = long(x[0], 3) }\nkernel j(x: f32[::1]) { x[0] = "
      "long(x[0], 7) }";
  for (const char* variant : {"", "k"})
    EXPECT_THAT(must(compile_text(text, {.fastmath = true, .variant_of = variant})).output,
                HasSubstr("div.approx"));
}

}  // namespace
}  // namespace kirc::test
