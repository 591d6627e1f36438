#include "compiler/support/try.h"
#include "kirc/arrays.h"
#include "kirc/named_arguments.h"
#include "tests/random/generator.h"
#include "tests/random/seeds.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

struct Contender {
  std::string name;
  Device* device;
  CompileOptions options;
};

std::vector<std::string> argument_words(const RandomProgram& program) {
  return {"ints=" + program.ints, "floats=" + program.floats,
          cat("out=zeros:", random_blocks, 'x', random_threads), "totals=zeros:4"};
}

// As the EXPECT lines of a file test.
Result<std::string> run(const RandomProgram& program, const Contender& contender) {
  const auto module = KIRC_TRY(load_text(*contender.device, program.source, contender.options));
  const auto arguments =
      KIRC_TRY(NamedArguments::bind(*contender.device, module->kernels()[0], argument_words(program)));
  KIRC_CHECK(module->run("random", {{random_blocks}, {random_threads}}, arguments.list()));
  return cat("# EXPECT: out = ", to_text(must(arguments.fetch("out"))),
             "\n# EXPECT: totals = ", to_text(must(arguments.fetch("totals"))), '\n');
}

// Empty when all agree with the first; else a file to save under tests/files.
std::string disagreement(uint64_t seed, const std::vector<Contender>& contenders) {
  const RandomProgram program = generate_program(seed);
  std::string expected;
  for (const Contender& contender : contenders) {
    const Result<std::string> outcome = run(program, contender);
    if (outcome && expected.empty()) expected = *outcome;
    if (outcome && *outcome == expected) continue;
    const std::string why = outcome ? "differs from " + contenders[0].name
                                    : render({.message = outcome.error().diagnostics[0].message});
    return cat("# Seed ", seed, ": ", contender.name, ' ', why.substr(0, why.find('\n')), "\n\n",
               program.source, "\n# RUN: --grid ", random_blocks, " --block ", random_threads, ' ',
               join(argument_words(program), " "), "\n", expected);
  }
  return "";
}

void compare(const std::vector<Contender>& contenders, uint64_t default_count) {
  try_seeds(default_count, [&](uint64_t seed) { return disagreement(seed, contenders); });
}

TEST(RandomPrograms, AgreeBetweenO0AndO3) {
  const auto cpu = open_cpu_device({.threads = 1});
  compare(
      {{"the CPU at -O0", cpu.get(), {.opt_level = 0}},
       {"the CPU at -O3", cpu.get(), {}},
       {"the CPU with facts",
        cpu.get(),
        {.assume = "small, apart, contiguous, blockDim.x == 64, gridDim.x == 2", .variant_of = "random"}}},
      200);
}

TEST(RandomPrograms, PassTheCheckerAndKeepTheirValues) {
  const auto cpu = open_cpu_device({.threads = 1});
  const auto checker = open_cpu_device({.check = true});
  compare({{"the CPU", cpu.get(), {.opt_level = 0}}, {"--check", checker.get(), {.opt_level = 0}}}, 100);
}

TEST(RandomPrograms, AgreeBetweenTheCpuAndBothGpuBackends) {
  KIRC_NEEDS(gpu() != nullptr && has(Component::Libnvvm), "a GPU and libNVVM");
  const auto cpu = open_cpu_device({.threads = 1});
  compare({{"the CPU at -O0", cpu.get(), {.opt_level = 0}},
           {"nvptx", gpu(), {.tiers = 0}},
           {"nvptx, first tier", gpu(), {.tiers = 1}},
           {"nvvm", gpu(), {.backend = Backend::Nvvm}}},
          100);
}

TEST(RandomPrograms, AssembleThroughBothBackends) {
  KIRC_NEEDS(has(Component::Libnvvm) && has(Component::Ptxas), "libNVVM and ptxas");
  for (uint64_t seed = 0; seed < setting("KIRC_PROGRAMS", 20); ++seed) {
    for (const Backend backend : {Backend::Nvptx, Backend::Nvvm}) {
      const CompileOptions options{
          .arch = seed % 2 == 0 ? "sm_80" : "sm_120", .backend = backend, .opt_level = seed % 5 == 0 ? 0 : 3};
      ASSERT_EQ(error_of(compile_text(generate_program(seed).source, options, Stage::Cubin)), "")
          << "seed " << seed;
    }
  }
}

TEST(RandomPrograms, MeanTheSameAfterFormatting) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const std::string source = generate_program(seed).source;
    const std::string formatted = must(format({"test.kir", source}));
    ASSERT_EQ(must(format({"test.kir", formatted})), formatted);
    ASSERT_EQ(must(compile_text(formatted, {.arch = "sm_90"}, Stage::Llvm)).output,
              must(compile_text(source, {.arch = "sm_90"}, Stage::Llvm)).output);
  }
}

}  // namespace
}  // namespace kirc::test
