// Large records arrive whole, however they are held and wherever they overlap.
#include "compiler/support/try.h"
#include "kirc/kirc.hpp"
#include "tests/random/copy_generator.h"
#include "tests/random/seeds.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

Result<std::vector<int32_t>> run(Device& device, const Source& source, CompileOptions options,
                                 const std::vector<int32_t>& before) {
  if (source.name.ends_with(".ll")) options.signatures = cat(copy_signature, " {}");
  const auto words = KIRC_TRY(Array<int32_t>::upload(device, before));
  const auto module = KIRC_TRY(device.load({&source, 1}, options));
  KIRC_CHECK(module->launch("copies", {{1}, {1}}, words, int64_t{0}));
  return words.download();
}

void check_copies(Device& device, const CompileOptions& options, uint64_t default_count) {
  try_seeds(default_count, [&](uint64_t seed) -> std::string {
    const CopyProgram program = generate_copy_program(seed);
    for (const Source& source : {Source{"copies.kir", program.kir}, Source{"copies.ll", program.ir}}) {
      const Result<std::vector<int32_t>> words = run(device, source, options, program.before);
      if (words && *words == program.after) continue;
      const std::string why =
          words ? cat("word ", std::ranges::mismatch(*words, program.after).in1 - words->begin(), " is wrong")
                : words.error().text();
      return cat("Seed ", seed, ": ", why, '\n', source.text);
    }
    return "";
  });
}

TEST(RandomCopies, AreRightOnTheCpu) { check_copies(*open_cpu_device({.threads = 1}), {}, 10); }

// A variant on the CPU device goes through the NVPTX backend's pass for large copies.
TEST(RandomCopies, AreRightAfterTheBackendsPasses) {
  check_copies(*open_cpu_device({.threads = 1}), {.variant_of = "copies"}, 20);
}

TEST(RandomCopies, AreRightOnTheGpu) {
  KIRC_NEEDS(gpu() != nullptr, "a GPU");
  check_copies(*gpu(), {.tiers = 0}, 40);
  check_copies(*gpu(), {.opt_level = 0, .tiers = 0}, 10);
}

}  // namespace
}  // namespace kirc::test
