#include <thread>

#include "compiler/kir/builtins.h"
#include "compiler/support/elf.h"
#include "compiler/support/target.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

constexpr const char* vector_add = "kernel add(x: f32[::1], y: f32[::1]) { x[grid.x] += y[grid.x] }";

class EveryExample : public testing::TestWithParam<std::tuple<std::string, Backend>> {};

TEST_P(EveryExample, Assembles) {
  const auto& [arch, backend] = GetParam();
  KIRC_NEEDS(has(Component::Ptxas) && has(Component::Libnvvm), "ptxas and libNVVM");
  for (const std::string& path : kir_files_under("examples")) {
    const Source source{path, must(read_file(path))};
    EXPECT_TRUE(
        is_cubin(must(compile({&source, 1}, {.arch = arch, .backend = backend}, Stage::Cubin)).output))
        << path;
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, EveryExample,
                         testing::Combine(testing::Values("sm_75", "sm_80", "sm_86", "sm_89", "sm_90",
                                                          "sm_90a", "sm_100", "sm_120"),
                                          testing::Values(Backend::Nvptx, Backend::Nvvm)),
                         [](const auto& test) {
                           return std::get<0>(test.param) +
                                  (std::get<1>(test.param) == Backend::Nvvm ? "_nvvm" : "_nvptx");
                         });

TEST(Pipeline, WritesTheLowestPtxVersionOfEachTarget) {
  const std::map<std::string, int> lowest{{"sm_35", 32},  {"sm_50", 40},  {"sm_60", 50},  {"sm_70", 60},
                                          {"sm_75", 63},  {"sm_80", 70},  {"sm_86", 71},  {"sm_87", 74},
                                          {"sm_89", 78},  {"sm_90", 78},  {"sm_90a", 80}, {"sm_100", 86},
                                          {"sm_120", 87}, {"sm_103", 88}, {"sm_110", 90}};
  for (const auto& [arch, version] : lowest)
    EXPECT_EQ(ptx_version_of(must(compile_text(vector_add, {.arch = arch})).output), version) << arch;
}

TEST(Pipeline, RaisesThePtxVersionForAnInstruction) {
  const auto version = [](const std::string& statement, const CompileOptions& options) {
    return ptx_version_of(
        must(compile_text(cat("kernel k(x: f32[::1]) { ", statement, " }"), options)).output);
  };
  EXPECT_EQ(version("x[0] = shfl_sync(1, x[0], 0)", {.arch = "sm_35"}), 60);
  EXPECT_EQ(version("x[0] = f32(activemask())", {.arch = "sm_50"}), 62);
  EXPECT_EQ(version("nanosleep(1)", {.arch = "sm_70"}), 63);
  EXPECT_EQ(version("x[0] = tanh(x[0])", {.fastmath = true}), 70);
  EXPECT_EQ(version("x[0] = tanh(x[0])", {}), 63);
  EXPECT_EQ(version("x[0] = 1", {.min_ptx_version = 84}), 84);
}

TEST(Pipeline, CompilesTheWorkloadsForOldTargets) {
  for (const std::string& path : kir_files_under("examples/workloads")) {
    EXPECT_THAT(must(compile_text(must(read_file(path)), {.arch = "sm_35"})).output,
                HasSubstr(".target sm_35"))
        << path;
  }
}

TEST(Pipeline, GivesTheSameBytesOnEveryThread) {
  for (const std::string& path : kir_files_under("examples")) {
    const Source source{path, must(read_file(path))};
    std::array<std::string, 2> outputs;
    {
      const std::jthread other([&] { outputs[0] = must(compile({&source, 1})).output; });
      outputs[1] = must(compile({&source, 1})).output;
    }
    EXPECT_EQ(outputs[0], outputs[1]) << path;
  }
}

TEST(Pipeline, KeepsALargeCallTreeSmall) {
  const auto lines = [](int functions) {
    std::string source = "kernel k(x: f32[::1]) { x[0] = f1(x[0]) }\n";
    for (int n = 1; n <= functions; ++n) {
      source += cat(
          "fn f", n, "(x: f32) -> f32 { return ",
          (2 * n) + 1 <= functions ? cat('f', 2 * n, "(x) / f", (2 * n) + 1, "(x)") : cat("x + ", n), " }\n");
    }
    return std::ranges::count(must(compile_text(source)).output, '\n');
  };
  EXPECT_LT(lines(630), 12 * lines(63));
}

TEST(Pipeline, ReadsTextAsPeopleSaveIt) {
  const std::string clean = "# caf\xC3\xA9\nkernel k(x: f32[::1]) {\n  x[0] = 1\n}\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string("kernel k(x: f32[::1]) {\r\n\tx[0] = 1\r\n}")) utf16 += cat(c, '\0');
  for (const std::string& saved :
       {"\xEF\xBB\xBF" + clean, utf16, std::string("# caf\xE9\rkernel k(x: f32[::1]) {\r\tx[0] = 1\r}")}) {
    EXPECT_EQ(must(compile_text(saved)).output, must(compile_text(clean)).output);
  }
}

TEST(Pipeline, RefusesWhatIsNestedTooDeeply) {
  const auto repeat = [](std::string_view text) { return join(std::vector(100000, text), ""); };
  for (const std::string& body : {"x[0] = " + repeat("("), "x[0] = " + repeat("-") + "1",
                                  "x[0] = 1" + repeat(" + x[0]"), repeat("if true { ")}) {
    EXPECT_THAT(error_of(compile_text(cat("kernel k(x: f32[::1]) { ", body, " }"))), HasSubstr(" deep"));
  }
}

TEST(Target, AGpuNewerThanTheCompilerGetsTheNewestPlainTargetBelowIt) {
  EXPECT_EQ(must(target_for_device(137, 99)).name, "sm_121");
  EXPECT_EQ(must(target_for_device(95, 99)).name, "sm_90");
  EXPECT_EQ(must(target_for_device(120, 86)).name, "sm_100");
  EXPECT_THAT(error_of(target_for_device(30, 99)), HasSubstr("3.5 or later"));
}

TEST(Target, KnowsWhichCudaTakesWhichPtx) {
  for (const auto& [cuda, ptx] : std::map<int, int>{
           {10010, 64}, {11080, 78}, {12000, 80}, {12040, 84}, {12080, 87}, {12090, 88}, {13000, 90}}) {
    EXPECT_EQ(ptx_version_for_cuda(cuda), ptx);
    EXPECT_EQ(cuda_release_for_ptx(ptx), cat(cuda / 1000, '.', cuda % 1000 / 10));
  }
}

// A kernel that calls the builtin with run-time arguments and keeps its results.
std::string kernel_calling(const kir::Builtin& row, std::string_view generic, int number) {
  const auto spelled = [&](std::string_view type) {
    if (type == "int" || type == "index") return cat("i32");
    if (type == "R") return cat(generic == "c64" ? "f32" : generic == "c128" ? "f64" : generic);
    std::string text(type);
    if (const size_t at = text.find('T'); at != std::string::npos) text.replace(at, 1, generic);
    return text;
  };
  const kir::Signature signature = kir::parse_signature(row.signature);
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  std::vector<std::string> targets;
  for (const kir::SignatureParameter& parameter : signature.parameters) {
    const std::string name = cat('a', arguments.size());
    const bool is_array = parameter.type.ends_with(']');
    if (parameter.type != "count")
      parameters.push_back(cat(name, ": ", spelled(parameter.type), is_array ? "" : "[::1]"));
    arguments.push_back(parameter.type == "count"     ? "1"
                        : parameter.place == "shared" ? "s[0]"
                        : is_array                    ? name
                                                      : name + "[grid.x]");
  }
  for (const std::string_view result : signature.results) {
    parameters.push_back(cat('r', targets.size(), ": ", spelled(result), "[::1]"));
    targets.push_back(cat('r', targets.size(), "[grid.x]"));
  }
  return cat("kernel k", number, '(', join(parameters, ", "), ") {\n",
             generic.empty() ? "" : cat("shared s: ", generic, "[1]\n"), join(targets, ", "),
             targets.empty() ? "" : " = ", row.name, '(', join(arguments, ", "), ")\n}\n");
}

class EveryBuiltin : public testing::TestWithParam<size_t> {};

TEST_P(EveryBuiltin, CompilesForEachOfItsTypesOnEveryBackend) {
  KIRC_NEEDS(has(Component::Ptxas) && has(Component::Libnvvm), "ptxas and libNVVM");
  std::string source;
  int kernels = 0;
  for (const kir::Builtin& row : kir::builtin_groups()[GetParam()].rows) {
    if (row.name.starts_with('_') || kir::parse_signature(row.signature).is_value ||
        std::holds_alternative<kir::recipe::Form>(row.recipe))
      continue;
    if (row.generic == 0) source += kernel_calling(row, "", kernels++);
    if ((row.generic & kir::vectors) != 0) source += kernel_calling(row, "f16x8", kernels++);
    for (int scalar = 0; scalar < scalar_count; ++scalar) {
      if ((row.generic >> scalar & 1) != 0)
        source += kernel_calling(row, name_of(static_cast<Scalar>(scalar)), kernels++);
    }
  }
  ASSERT_GT(kernels, 0);
  EXPECT_EQ(error_of(compile_text(source, {.arch = "sm_80"}, Stage::Cubin)), "");
  EXPECT_EQ(error_of(compile_text(source, {.arch = "sm_90", .backend = Backend::Nvvm}, Stage::Cubin)), "");
  for (const bool fastmath : {false, true})
    EXPECT_EQ(error_of(load_text(*open_cpu_device(), source, {.opt_level = 0, .fastmath = fastmath})), "");
}

// The first group holds only values.
INSTANTIATE_TEST_SUITE_P(Groups, EveryBuiltin, testing::Range<size_t>(1, kir::builtin_groups().size()));

}  // namespace
}  // namespace kirc::test
