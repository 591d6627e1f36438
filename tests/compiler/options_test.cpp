#include "kirc/options.h"

#include "compiler/options/resolve.h"
#include "compiler/options/table.h"
#include "kirc/flags.h"
#include "runtime/jit/archive.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

CompileOptions from_flags(std::string_view flags) {
  CompileOptions options;
  must(apply_compile_flags(options, flags));
  return options;
}

Arithmetic arithmetic_for(std::string_view flags, const Arithmetic& asked = {}) {
  return must(ResolvedOptions::resolve(from_flags(flags), Language::Kir)).applied_to(asked);
}

void change(bool& value) { value = !value; }
void change(int& value) { value = 1; }
void change(Backend& value) { value = Backend::Nvvm; }
void change(std::string& value) { value = "text"; }
void change(std::map<std::string, std::string>& value) { value["N"] = "4"; }
void change(std::vector<Source>& value) { value.push_back({"a.ptx", "text"}); }
void change(std::vector<std::string>& value) { value.emplace_back("folder"); }

TEST(Options, EachIsInTheCachesKeyAndComesBackFromAPackage) {
  for (const options::Row& row : options::table) {
    CompileOptions changed;
    options::visit_value(changed, row, [](auto& value) { change(value); });
    const jit::NamedOptions named = jit::to_named_options(changed);
    EXPECT_THAT(named, testing::ElementsAre(testing::Key(row.name)));
    EXPECT_EQ(jit::from_named_options(named), changed) << row.name;
  }
}

TEST(Options, AFlagAndANameSetTheSameField) {
  const CompileOptions wanted{
      .backend = Backend::Nvvm, .opt_level = 1, .fastmath = true, .fuse_multiply_add = false, .tiers = 0};
  EXPECT_EQ(from_flags("--backend nvvm -O1 --fastmath --no-fma --tiers 0"), wanted);
  CompileOptions named;
  for (const auto& [name, value] : {std::pair("backend", "nvvm"),
                                    {"opt_level", "1"},
                                    {"fastmath", "true"},
                                    {"fuse_multiply_add", "0"},
                                    {"tiers", "0"}})
    must(set_option(named, name, value));
  EXPECT_EQ(named, wanted);
}

TEST(Options, NumbersAreCheckedHoweverTheyAreSet) {
  for (const auto& [name, flag, most] : {std::tuple("opt_level", "-O", 3),
                                         {"max_registers", "--max-registers=", 255},
                                         {"tiers", "--tiers=", 2}}) {
    for (const int value : {-1, 0, most, most + 1}) {
      const bool is_good = value == 0 || value == most;
      CompileOptions options;
      EXPECT_EQ(error_of(apply_compile_flags(options, cat(flag, value))).empty(), is_good) << flag << value;
      must(set_option(options, name, cat(value)));
      // Programs rely on these: a limit that no GPU reaches, and tiers that only a device would read.
      const bool loads = is_good || options.max_registers > most;
      const bool compiles = loads || std::string_view(name) == "tiers";
      EXPECT_EQ(error_of(compile_text("kernel k() {}", options)).empty(), compiles) << name << value;
      EXPECT_EQ(error_of(load_text(*open_cpu_device(), "kernel k() {}", options)).empty(), loads)
          << name << value;
    }
  }
}

TEST(Arithmetic, FastmathImpliesItsParts) {
  const Arithmetic fast = arithmetic_for("--fastmath");
  EXPECT_TRUE(fast.flush_subnormals && fast.approximate_division && fast.approximate_sqrt);
  EXPECT_TRUE(fast.fast_functions);
  const Arithmetic part = arithmetic_for("--approx-div");
  EXPECT_TRUE(part.approximate_division);
  EXPECT_FALSE(part.flush_subnormals || part.approximate_sqrt || part.fast_functions);
}

TEST(Arithmetic, TheOptionsAddToWhatTheSourceAsksFor) {
  const Arithmetic both = arithmetic_for("--ftz", {.integers_wrap = true, .approximate_sqrt = true});
  EXPECT_TRUE(both.integers_wrap && both.approximate_sqrt && both.flush_subnormals);
  EXPECT_EQ(arithmetic_for("", {.fusion = Fusion::Never}).fusion, Fusion::Never);
  EXPECT_EQ(arithmetic_for("--no-fma").fusion, Fusion::Never);
  EXPECT_EQ(arithmetic_for("-O0").fusion, Fusion::OnSource);
  EXPECT_EQ(arithmetic_for("", numba_arithmetic).fusion, Fusion::AfterInlining);
  EXPECT_EQ(arithmetic_for("-O0", numba_arithmetic).fusion, Fusion::Never);
}

}  // namespace
}  // namespace kirc::test
