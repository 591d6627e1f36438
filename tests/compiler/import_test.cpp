#include <llvm/AsmParser/Parser.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/SourceMgr.h>

#include <bit>
#include <regex>

#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;

// A module with the kernel `k`. `rest` follows it.
std::string kernel(const std::string& parameters, const std::string& body, const std::string& rest = "",
                   const std::string& annotations = "") {
  return cat("target triple = \"nvptx64-nvidia-cuda\"\ndefine void @k(", parameters, ") {\n", body,
             "\nret void\n}\n", rest, "\n!nvvm.annotations = !{!0}\n!0 = !{ptr @k, !\"kernel\", i32 1",
             annotations, "}\n");
}

CompileOptions with(const std::vector<std::string>& flags) {
  CompileOptions options{.arch = "sm_90"};
  for (const std::string& flag : flags) must(apply_nvvm_option(options, flag));
  return options;
}

Result<Compiled> compile_ir(const std::vector<std::string>& modules, const CompileOptions& options = with({}),
                            Stage stage = Stage::Ptx) {
  std::vector<Source> sources;
  sources.reserve(modules.size());
  for (const std::string& text : modules) sources.push_back({cat('m', sources.size(), ".ll"), text});
  return compile(sources, options, stage);
}

std::string ptx_of(const std::string& module, const std::vector<std::string>& flags = {}) {
  return must(compile_ir({module}, with(flags))).output;
}

// What the kernel prints on the CPU device.
std::string run(const std::string& module, const std::string& level) {
  const Source source{"test.ll", module};
  const CompileOptions options = with({"-opt=" + level});
  std::string printed;
  const auto device = open_cpu_device({.print = [&](std::string_view text) { printed += text; }});
  must(must(device->load({&source, 1}, options))->run("k", {.shared_bytes = 16}, {}));
  return printed;
}

// Computes %r, an i64, and prints it.
std::string value_of(const std::string& body, const std::string& rest = "") {
  const std::string module = kernel(
      "",
      cat("%slot = alloca i64\n", body,
          "\nstore i64 %r, i64* %slot\ncall i32 @vprintf(ptr @format, ptr %slot)"),
      cat("@format = internal constant [5 x i8] c\"%lld\\00\"\ndeclare i32 @vprintf(i8*, i8*)\n", rest));
  const std::string value = run(module, "3");
  EXPECT_EQ(run(module, "0"), value) << body;
  return value;
}

TEST(NvvmOptions, SetTheirFields) {
  const CompileOptions options = with(
      {"-ftz=1", "-prec-div=0", "-prec-sqrt=1", "-fma=0", "-opt=0", "-g", "-arch=compute_90a", "-maxreg=40"});
  EXPECT_EQ(options, (CompileOptions{.arch = "sm_90a",
                                     .opt_level = 0,
                                     .flush_subnormals = true,
                                     .approximate_division = true,
                                     .fuse_multiply_add = false,
                                     .debug = true,
                                     .max_registers = 40}));
  for (const char* flag :
       {"-gen-lto", "-made-up=2", "-ftz=2", "-ftz", "-opt=", "-arch=compute_1", "-g=1", ""}) {
    CompileOptions unchanged;
    EXPECT_THAT(error_of(apply_nvvm_option(unchanged, flag)),
                HasSubstr(cat(flag, " is an unsupported option")));
    EXPECT_EQ(unchanged, CompileOptions{});
  }
}

TEST(Import, GivesEachOptionItsMeaning) {
  const std::string module =
      kernel("float* %p, float %a, float %b",
             "%m = fmul float %a, %b\n%s = fadd float %m, 1.0\n%d = fdiv afn float %s, %b\n"
             "%r = call float @llvm.nvvm.sqrt.f(float %d)\nstore float %r, float* %p",
             "declare float @llvm.nvvm.sqrt.f(float)");
  EXPECT_THAT(ptx_of(module),
              AllOf(HasSubstr("fma.rn.f32"), HasSubstr("div.rn.f32"), HasSubstr("sqrt.rn.f32")));
  EXPECT_THAT(ptx_of(module, {"-ftz=1"}), AllOf(HasSubstr("div.rn.ftz.f32"), HasSubstr("sqrt.rn.ftz.f32")));
  EXPECT_THAT(ptx_of(module, {"-prec-div=0"}), AllOf(HasSubstr("div.full.f32"), HasSubstr("sqrt.rn.f32")));
  EXPECT_THAT(ptx_of(module, {"-prec-sqrt=0"}), AllOf(HasSubstr("div.rn.f32"), HasSubstr("sqrt.approx.f32")));
  EXPECT_THAT(ptx_of(module, {"-fma=0"}), AllOf(HasSubstr("mul.rn.f32"), HasSubstr("add.rn.f32")));
  EXPECT_THAT(ptx_of(module, {"-maxreg=40"}), HasSubstr(".maxnreg 40"));
}

TEST(NvvmOptions, ApplyToKir) {
  const std::string source = "kernel k(x: f32[:]) { x[0] = sqrt(x[1] / x[2]) }";
  EXPECT_THAT(
      must(compile_text(source, with({"-prec-div=0", "-prec-sqrt=0", "-ftz=1", "-maxreg=40", "-g"}))).output,
      AllOf(HasSubstr("div.full.ftz.f32"), HasSubstr("sqrt.approx.ftz.f32"), HasSubstr(".maxnreg 40"),
            HasSubstr(".loc")));
}

TEST(Import, KeepsEveryElementOfASlot) {
  const std::string module = kernel("ptr %out, i64 %i", R"(
%slots = alloca i64, i64 5
%chosen = getelementptr i64, ptr %slots, i64 %i
store volatile i64 7, ptr %chosen
%first = load volatile i64, ptr %slots
store i64 %first, ptr %out)");
  for (const Backend backend : {Backend::Nvptx, Backend::Nvvm}) {
    KIRC_NEEDS(backend == Backend::Nvptx || has(Component::Libnvvm), "libNVVM");
    EXPECT_THAT(must(compile_ir({module}, {.arch = "sm_90", .backend = backend})).output,
                HasSubstr("__local_depot0[40]"));
  }
}

TEST(Import, KeepsLibdevicesSquareRootExact) {
  KIRC_NEEDS(has(Component::Libdevice), "libdevice");
  const std::string module =
      kernel("float* %p, float %a", "%r = call float @__nv_sqrtf(float %a)\nstore float %r, float* %p",
             "declare float @__nv_sqrtf(float)");
  EXPECT_THAT(ptx_of(module), HasSubstr("sqrt.rn.f32"));
  EXPECT_THAT(ptx_of(module, {"-prec-sqrt=0"}), HasSubstr("sqrt.approx.f32"));
}

TEST(Import, ReadsLaunchBounds) {
  const std::string module = kernel(
      "", "", "",
      R"(, !"maxntidx", i32 128, !"minctasm", i32 2, !"cluster_max_blocks", i32 4, !"maxnreg", i32 48)");
  for (const Backend backend : {Backend::Nvptx, Backend::Nvvm}) {
    KIRC_NEEDS(backend == Backend::Nvptx || has(Component::Libnvvm), "libNVVM");
    const Compiled compiled =
        must(compile_ir({module}, {.arch = "sm_90", .backend = backend, .max_registers = 32}));
    EXPECT_THAT(compiled.output, AllOf(HasSubstr(".maxntid 128, 1, 1"), HasSubstr(".minnctapersm 2"),
                                       HasSubstr(".maxclusterrank 4"), HasSubstr(".maxnreg 48")));
    EXPECT_EQ(compiled.kernels.at(0).max_threads, 128);
  }
}

TEST(Import, KeepsWhatTheHostAndTheLinkerLookFor) {
  const std::string helper =
      "define linkonce_odr i32 @helper(i64 %x) {\n%r = call i32 @outside(i8 1)\nret i32 %r\n}\n"
      "declare i32 @outside(i8)\ndefine i32 @exported() { ret i32 1 }\n";
  const std::string caller = kernel("i32* %p", "%r = call i32 @helper(i32 7)\nstore i32 %r, i32* %p",
                                    "declare i32 @helper(i32)\n@k__errcode__ = global i32 0");
  for (const auto& modules : {std::vector{caller, helper}, std::vector{helper, caller}}) {
    EXPECT_THAT(must(compile_ir(modules)).output,
                AllOf(ContainsRegex("\\.extern \\.func .* outside"),
                      ContainsRegex("\\.visible \\.func [^\n]* exported"),
                      ContainsRegex("\\.visible \\.global [^\n]* k__errcode__"), Not(HasSubstr("helper"))));
  }
}

TEST(Import, KnowsBitcodeAndTextByTheirContent) {
  const std::string text = kernel("i32* %p", "store i32 12345, i32* %p");
  llvm::LLVMContext context;
  llvm::SMDiagnostic problem;
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*llvm::parseAssemblyString(text, problem, context), stream);
  for (const Source& source : {Source{"<stdin>", bitcode}, Source{"<stdin>", "; a comment\n\n" + text}})
    EXPECT_THAT(must(compile({&source, 1})).output, AllOf(HasSubstr(".entry k("), HasSubstr("12345")));
  const Source kir{"<stdin>", "@block(32)\nkernel k() {}"};
  EXPECT_THAT(must(compile({&kir, 1})).output, HasSubstr(".reqntid 32"));
  const Source cut{"k.bc", bitcode.substr(0, bitcode.size() / 8 * 4)};
  EXPECT_THAT(error_of(compile({&cut, 1})), HasSubstr("'k.bc' is not valid NVVM IR"));
}

TEST(Import, TranslatesTheIntrinsicsThatOnlyLibnvvmHas) {
  const auto warp = [](const std::string& name, const std::string& arguments, const std::string& types) {
    return ptx_of(
        kernel("{i32, i1}* %p, i32 %v, i1 %b",
               cat("%r = call {i32, i1} @llvm.nvvm.", name, '(', arguments, ")\nstore {i32, i1} %r, ptr %p"),
               cat("declare {i32, i1} @llvm.nvvm.", name, '(', types, ')')));
  };
  const std::array shuffles{"idx", "up", "down", "bfly"};
  const std::array votes{"all", "any", "uni", "ballot"};
  for (size_t mode = 0; mode < shuffles.size(); ++mode) {
    EXPECT_THAT(warp("shfl.sync.i32", cat("i32 -1, i32 ", mode, ", i32 %v, i32 3, i32 31"),
                     "i32, i32, i32, i32, i32"),
                ContainsRegex(cat("shfl.sync.", shuffles[mode], ".b32[^;]*\\|[^;]*, 3, 31, -1;")));
    EXPECT_THAT(warp("vote.sync", cat("i32 -1, i32 ", mode, ", i1 %b"), "i32, i32, i1"),
                HasSubstr(cat("vote.sync.", votes[mode])));
  }
  EXPECT_THAT(warp("match.all.sync.i32", "i32 -1, i32 %v", "i32, i32"), HasSubstr("match.all.sync.b32"));
}

TEST(Import, RefusesWhatItCannotCompile) {
  const auto calling = [](const std::string& name, const std::string& arguments = "",
                          const std::string& types = "") {
    return kernel("i32 %n", cat("call void @", name, '(', arguments, ')'),
                  cat("declare void @", name, '(', types, ')'));
  };
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{kernel("", "%x = add i32 1")}, "m0.ll:4:1: error: expected ','"},
      {{kernel("", "%x = add i32 %y, 1\n%y = add i32 1, 1")}, "does not dominate"},
      {{"; nothing\n"}, "'m0.ll' is empty"},
      {{"target triple = \"x86_64-linux-gnu\"\n"}, "its target is 'x86_64-linux-gnu'"},
      {{calling("llvm.nvvm.made.up")}, "does not know the intrinsic 'llvm.nvvm.made.up'"},
      {{calling("llvm.x86.sse2.pause")}, "intrinsic of another processor"},
      {{calling("llvm.nvvm.membar", "i32 %n", "i32")}, "is not one of its constants"},
      {{calling("llvm.nvvm.vote.sync")}, "declared with the wrong types"},
      {{calling("llvm.nvvm.tcgen05.wait.ld")}, "cannot be compiled for sm_90"},
      {{calling("llvm.nvvm.atomic.load.add.f32.p0f32")}, "declared or used with the wrong types"},
      {{calling("a.b")}, "a name that PTX cannot spell"},
      {{calling("f"), "define void @f(double %x) { ret void }"},
       "'f' is void (double), and is called as void ()"},
      {{kernel("", "call void @k()")}, "is a kernel, and cannot be called"},
      {{kernel("", ""), kernel("", "")}, "cannot link 'm1.ll'"},
      {{kernel("", "", "", ", !\"maxntidx\"")}, "!nvvm.annotations"},
  };
  for (const auto& [modules, message] : cases) {
    const Result<Compiled> outcome = compile_ir(modules);
    ASSERT_THAT(error_of(outcome), HasSubstr(message));
    EXPECT_EQ(outcome.error().kind, ErrorKind::Input) << message;
  }
  EXPECT_THAT(error_of(compile_ir({kernel("", "")}, {}, Stage::Kir)), HasSubstr("cannot be written as KIR"));
  const std::array mixed{Source{"a.ll", kernel("", "")}, Source{"b.kir", "kernel b() {}"}};
  EXPECT_THAT(error_of(compile(mixed, {}, Stage::Kir)), HasSubstr("cannot be written as KIR"));
}

TEST(Import, ChecksSignaturesAgainstTheParameters) {
  const std::string module =
      kernel("i8* %x.0, i8* %x.1, i64 %x.2, i64 %x.3, float* %x.4, i64 %x.5, i64 %x.6, float %a", "");
  const auto parameters = [&](const std::string& signatures) {
    const Result<Compiled> outcome = compile_ir({module}, {.signatures = signatures});
    if (!outcome) return error_of(outcome);
    return join(outcome->kernels.at(0).parameters, ", ",
                [](const Parameter& p) { return cat(p.name, ": ", p.type.name); });
  };
  EXPECT_EQ(parameters(""), "x_0: u64, x_1: u64, x_2: i64, x_3: i64, x_4: u64, x_5: i64, x_6: i64, a: f32");
  EXPECT_EQ(parameters("kernel k(x: f32[::1], a: f32) {}"), "x: f32[::1], a: f32");
  EXPECT_THAT(parameters("kernel k(x: f32[:, :], a: f32) {}"),
              HasSubstr("it makes 10 parameters, and the IR has 8"));
  EXPECT_THAT(parameters("kernel k(x: f32[:], a: i32) {}"),
              HasSubstr("'a' is i32, and parameter 8 of the IR is f32"));
  EXPECT_THAT(parameters("kernel other() {}"), HasSubstr("'other', which is no kernel"));
}

TEST(Import, LoadsAgainAfterABarrierDespiteNoalias) {
  const std::string module = kernel("i32* noalias %p, i32* noalias %out",
                                    "store i32 1, i32* %p\ncall void @llvm.nvvm.barrier0()\n"
                                    "%v = load i32, i32* %p\nstore i32 %v, i32* %out",
                                    "declare void @llvm.nvvm.barrier0()");
  EXPECT_THAT(ptx_of(module), ContainsRegex("bar.sync.*ld.global.b32"));
}

TEST(Import, KeepsSubnormalHalvesWhenItFlushesFloats) {
  const std::string shim = "@_ZmlRK6__halfS1__nbst(i16* %r, i16* %p, i16* %q)";
  const std::string module = kernel("i16* %r, i16* %p, i16* %q", "call i32 " + shim, "declare i32 " + shim);
  EXPECT_THAT(ptx_of(module, {"-ftz=1"}), AllOf(HasSubstr("mul.rn.f16"), Not(HasSubstr("nbst"))));
}

// The answers are those of the PTX instructions that libNVVM chooses.
TEST(Import, DefinesWhatLlvmLeavesUndefined) {
  EXPECT_EQ(value_of("%r = shl i64 1, 64"), "0");
  EXPECT_EQ(value_of("%r = lshr i64 -1, -1"), "0");
  EXPECT_EQ(value_of("%r = ashr i64 -8, 100"), "-1");
  EXPECT_EQ(value_of("%r = shl i64 1, 4294967297"), "2");
  EXPECT_EQ(value_of("%r = fptosi double 1.0e30 to i64"), "9223372036854775807");
  EXPECT_EQ(value_of("%r = fptosi double 0x7FF8000000000000 to i64"), "-9223372036854775808");
  EXPECT_EQ(value_of("%b = fptoui float 300.0 to i8\n%r = zext i8 %b to i64"), "44");
  EXPECT_EQ(value_of("%b = fcmp fast ult double 0x7FF8000000000000, 1.0\n%r = zext i1 %b to i64"), "1");
  EXPECT_EQ(value_of("%m = frem double -7.5, 2.0\n%t = fmul double %m, 10.0\n%r = fptosi double %t to i64"),
            "-15");
  EXPECT_EQ(
      value_of("store volatile i64 0, ptr %slot\n%z = load volatile i64, ptr %slot\n%q = sdiv i64 5, %z\n"
               "store volatile i64 %q, ptr %slot\n%b = icmp eq i64 %z, 0\n%r = zext i1 %b to i64"),
      "1");
}

// The bits are those of IEEE 754.
TEST(Import, ReadsTheFloatsOfLaterLlvms) {
  const auto bits = [](const std::string& type, const std::string& integer, const std::string& literal) {
    return std::stoll(value_of(
        cat("%b = bitcast ", type, ' ', literal, " to ", integer, "\n%r = zext ", integer, " %b to i64")));
  };
  for (const auto& [literal, expected] : std::map<std::string, int64_t>{{"f0x3DCCCCCD", 0x3DCCCCCD},
                                                                        {"1.000000e-01", 0x3DCCCCCD},
                                                                        {"f0x00000001", 1},
                                                                        {"0x1.8p3", 0x41400000},
                                                                        {"-inf", 0xFF800000},
                                                                        {"+qnan", 0x7FC00000},
                                                                        {"-nan(0x5)", 0xFFC00005},
                                                                        {"+snan(0x1)", 0x7F800001}})
    EXPECT_EQ(bits("float", "i32", literal), expected) << literal;
  EXPECT_EQ(bits("half", "i16", "f0x0401"), 0x0401);
  EXPECT_EQ(bits("half", "i16", "1.000000e-01"), 0x2E66);
  EXPECT_EQ(bits("bfloat", "i16", "+inf"), 0x7F80);
  EXPECT_EQ(value_of("%r = bitcast double f0x0000000000000007 to i64"), "7");
  EXPECT_THAT(
      error_of(compile_ir({kernel("ptr %p", "store float +inf, ptr %p\nstore float f0x3C00, ptr %p")})),
      HasSubstr("m0.ll:4:"));
}

TEST(Import, ReadsTheAttributesOfOtherLlvms) {
  EXPECT_EQ(
      value_of("%s = alloca {i64, i64}\nstore i64 5, ptr %s\ncall void @spoil({i64, i64}* byval align 8 %s)\n"
               "%r = load i64, ptr %s",
               "%S = type {i64, i64}\ndefine void @spoil(%S* nocapture byval %s) { store i64 6, ptr "
               "%s\nret void }"),
      "5");
  EXPECT_EQ(
      value_of(
          "%r = load i64, i64* getelementptr ({[2 x i64]}, {[2 x i64]}* @t, i32 0, inrange i32 0, i32 1)",
          "@t = constant {[2 x i64]} {[2 x i64] [i64 5, i64 77]}"),
      "77");
  EXPECT_THAT(ptx_of("define ptx_kernel void @k(ptr dead_on_return(4) %p, float %a) #0 {\n"
                     "%r = fadd float %a, %a\nstore volatile float %r, ptr %p\nret void\n}\n"
                     "attributes #0 = { nooutline denormal_fpenv(float: preservesign) }"),
              HasSubstr("add.rn.ftz.f32"));
}

TEST(Import, ReadsTheConstantExpressionsOfLlvm7) {
  const std::string size = "ptrtoint (i32* getelementptr (i32, i32* null, i32 1) to i64)";
  EXPECT_EQ(value_of(cat("%r = add i64 mul nuw (i64 ", size, ", i64 shl (i64 ", size, ", i64 1)), 1")), "33");
  EXPECT_EQ(value_of("br label %next\nnext:\n%r = phi i64 [select (i1 icmp ne (i8* @g, i8* null), i64 zext "
                     "(i8 -1 to i64), i64 2), %0]",
                     "@g = global i8 0"),
            "255");
}

TEST(Import, ConvertsBetweenFloatsAnd128Bits) {
  const auto real = [](const std::string& conversion) {
    return std::bit_cast<double>(
        std::stoll(value_of(cat("%x = ", conversion, " to double\n%r = bitcast double %x to i64"))));
  };
  EXPECT_EQ(real("sitofp i128 -5"), -5);
  EXPECT_EQ(real("uitofp i128 -1"), 0x1p128);
  EXPECT_EQ(real("sitofp i128 u0x10000000000000800000000000"), 0x1p100);  // a tie
  EXPECT_EQ(real("sitofp i128 u0x10000000000000800000000001"), 0x1.0000000000001p100);
  const auto part = [](const std::string& number, int shift) {
    return value_of(cat("%x = fptosi double ", number, " to i128\n%y = ashr i128 %x, ", shift,
                        "\n%r = trunc i128 %y to i64"));
  };
  EXPECT_EQ(part("-7.9", 0), "-7");
  EXPECT_EQ(part("-0x1.0000000000001p100", 48), cat(-(int64_t{1} << 52) - 1));
  EXPECT_THAT(
      ptx_of(kernel("ptr %p, i128 %n",
                    "%x = sitofp i128 %n to float\n%r = fptoui float %x to i128\nstore i128 %r, ptr %p")),
      Not(HasSubstr("call")));
}

TEST(Import, TakesAliasesAndAnyDeclarationOfVprintf) {
  EXPECT_EQ(value_of("%r = call i64 @other()",
                     "define i64 @one() { ret i64 9 }\n@other = alias i64 (), i64 ()* @one"),
            "9");
  EXPECT_THAT(
      ptx_of(kernel("ptr %p", "call void @vprintf(ptr %p, i64 0)", "declare void @vprintf(ptr, i64)")),
      HasSubstr("vprintf"));
}

TEST(Import, TakesOperandsThatAreConstantOnlyAfterInlining) {
  const std::string wrappers = R"(
declare {i32, i1} @llvm.nvvm.vote.sync(i32, i32, i1)
declare i64 @llvm.ctlz.i64(i64, i1)
define internal i32 @vote(i32 %mode, i1 %b) noinline {
  %slot = alloca i32
  store i32 %mode, ptr %slot
  %again = load i32, ptr %slot
  %pair = call {i32, i1} @llvm.nvvm.vote.sync(i32 1, i32 %again, i1 %b)
  %r = extractvalue {i32, i1} %pair, 0
  ret i32 %r
}
define internal i32 @ballot(i1 %b) {
  %r = call i32 @vote(i32 3, i1 %b)
  ret i32 %r
}
define i64 @zeros(i64 %x, i1 %flag) {
  %r = call i64 @llvm.ctlz.i64(i64 %x, i1 %flag)
  ret i64 %r
})";
  EXPECT_EQ(value_of("%a = call i32 @vote(i32 1, i1 1)\n%b = call i32 @ballot(i1 1)\n%r = zext i32 %b to i64",
                     wrappers),
            "1");
  EXPECT_EQ(value_of("%r = call i64 @zeros(i64 0, i1 false)", wrappers), "64");
  const std::string twice =
      kernel("i1 %b, ptr %p",
             "call i32 @vote(i32 1, i1 %b)\n%r = call i32 @ballot(i1 %b)\nstore i32 %r, ptr %p", wrappers);
  for (const char* level : {"-opt=0", "-opt=3"})
    EXPECT_THAT(ptx_of(twice, {level}), AllOf(HasSubstr("vote.sync.any"), HasSubstr("vote.sync.ballot"),
                                              Not(HasSubstr("vote.sync.all"))));
  EXPECT_THAT(error_of(compile_ir({kernel("i32 %n", "call i32 @vote(i32 %n, i1 1)", wrappers)})),
              HasSubstr("operand 2 of 'llvm.nvvm.vote.sync' is not one of its constants"));
}

// The instructions are those that libNVVM writes.
TEST(Import, KnowsLibnvvmsOwnNames) {
  const auto times = [](std::string_view type, int count) { return join(std::vector(count, type), ", "); };
  const auto ptx_for = [](const std::string& result, const std::string& name, const std::string& arguments) {
    const std::string callee = cat(result, " @llvm.", name, '(');
    const std::string call = cat("call ", callee, arguments, ')');
    const std::string types = std::regex_replace(arguments, std::regex(" [%0-9][a-z0-9]*"), "");
    return ptx_of(kernel("ptr %p, i32 %n, float %x",
                         result == "void" ? call : cat("%r = ", call, "\nstore ", result, " %r, ptr %p"),
                         cat("declare ", callee, types, ')')));
  };
  EXPECT_THAT(ptx_for("void", "cuda.syncthreads", ""), ContainsRegex("bar.sync\\s+0;"));
  EXPECT_THAT(ptx_for("void", "nvvm.bar.sync.all", "i32 1"), ContainsRegex("barrier.sync\\s+1;"));
  EXPECT_THAT(ptx_for("i32", "nvvm.read.cluster.info", "i32 0"), HasSubstr("%is_explicit_cluster"));
  EXPECT_THAT(
      ptx_for(cat('{', times("i32", 8), '}'), "nvvm.hmma.m32n8k16.ld.b.p0i32", "ptr %p, i32 48, i32 1"),
      ContainsRegex("wmma.load.b.sync.aligned.col.m32n8k16[.a-z]*.f16"));
  EXPECT_THAT(
      ptx_for("void", "nvvm.hmma.m16n16k16.st.c.f32.p0f32", "ptr %p, i32 %n, i32 0, " + times("float %x", 8)),
      ContainsRegex("wmma.store.d.sync.aligned.row.m16n16k16[.a-z]*.f32"));
  EXPECT_THAT(ptx_for(cat('{', times("float", 8), '}'), "nvvm.hmma.m16n16k16.mma.f32.f16",
                      "i32 1, i32 0, " + times("i32 %n", 20)),
              HasSubstr("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f16"));
}

TEST(Import, RunsInlineConversionsOnTheCpu) {
  const auto cvt = [](const std::string& form, const std::string& constraints, const std::string& operand) {
    return value_of(cat("%b = call i32 asm \"cvt.", form, " $0, $1;\", \"=r,", constraints, "\"(", operand,
                        ")\n%r = sext i32 %b to i64"));
  };
  EXPECT_EQ(cvt("rmi.s32.f64", "d", "double -2.5"), "-3");
  EXPECT_EQ(cvt("rni.s8.f32", "f", "float -300.0"), "-128");
  EXPECT_EQ(cvt("sat.u8.s32", "r", "i32 300"), "255");
  EXPECT_EQ(cvt("s32.s8", "r", "i32 255"), "-1");
  EXPECT_EQ(cvt("rz.f32.f64", "d", "double 0.1"), cat(0x3DCCCCCC));
  EXPECT_EQ(cvt("rz.f32.f64", "d", "double 1.0e300"), cat(0x7F7FFFFF));
  EXPECT_EQ(cvt("rp.f32.f64", "d", "double 1.0e-300"), "1");
  EXPECT_EQ(cvt("rp.ftz.f32.f64", "d", "double 1.0e-300"), "0");
  EXPECT_EQ(cvt("sat.f32.f32", "f", "float 2.5"), cat(0x3F800000));
  EXPECT_EQ(cvt("rp.f32.s32", "r", "i32 16777217"), cat(0x4B800001));
}

TEST(NvvmOptions, TakeAnUnknownGpuForTheOneBelowIt) {
  EXPECT_EQ(with({"-arch=compute_107a"}).arch, "sm_103");
  EXPECT_EQ(with({"-arch=compute_200"}).arch, "sm_121");
  EXPECT_THAT(error_of(compile_ir({kernel("", "")}, {.arch = "sm_107f"})),
              HasSubstr("the one below it: sm_103"));
}

TEST(Import, GivesExactRemaindersOfEveryType) {
  const auto rest = [](const std::string& type, const std::string& a, const std::string& b) {
    return value_of(cat("%m = frem ", type, ' ', a, ", ", b, "\n%r = fptosi ", type, " %m to i64"));
  };
  EXPECT_EQ(rest("double", "1.0e17", "7.0"), "5");
  EXPECT_EQ(rest("float", "0x4630000000000000", "-7.0"), "2");  // 2^100
  EXPECT_EQ(rest("half", "-60000.0", "7.0"), "-3");
  EXPECT_EQ(rest("bfloat", "0x4630000000000000", "7.0"), "2");
  EXPECT_EQ(value_of("%m = frem <2 x double> <double 1.0, double 1.0e22>, <double 2.0, double 3.0>\n"
                     "%l = extractelement <2 x double> %m, i32 1\n%r = fptosi double %l to i64"),
            "1");
}

TEST(Import, TheCheckerKnowsReleaseAndAcquire) {
  const auto findings = [](const std::string& release, const std::string& acquire) {
    const Source source{"test.ll", kernel("",
                                          cat(R"(%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        switch i32 %thread, label %done [i32 0, label %wait i32 32, label %publish]
      publish:
        store i32 9, ptr addrspace(3) @payload
        atomicrmw xchg ptr addrspace(1) @flag, i32 1 )",
                                              release, R"(
        br label %done
      wait:
        %seen = load atomic i32, ptr addrspace(1) @flag )",
                                              acquire, R"(, align 4
        %is_set = icmp ne i32 %seen, 0
        br i1 %is_set, label %take, label %wait
      take:
        %taken = load i32, ptr addrspace(3) @payload
        store i32 %taken, ptr addrspace(1) @out
        br label %done
      done:)"),
                                          "@payload = addrspace(3) global i32 undef\n@flag = addrspace(1) "
                                          "global i32 0\n@out = addrspace(1) global i32 0")};
    const auto checker = open_cpu_device({.check = true});
    return error_of(must(checker->load({&source, 1}, with({})))->run("k", {{1}, {64}}, {}));
  };
  EXPECT_EQ(findings("release", "acquire"), "");
  EXPECT_THAT(findings("monotonic", "monotonic"), HasSubstr("race"));
}

TEST(Import, TakesAllDynamicSharedArraysToBeOne) {
  EXPECT_EQ(
      value_of("store i64 1, ptr addrspace(3) @a\nstore i64 2, ptr addrspace(3) @b\n%r = load i64, ptr "
               "addrspace(3) @a",
               "@a = external addrspace(3) global [0 x i64]\n@b = external addrspace(3) global [0 x i32]"),
      "2");
}

TEST(Import, PrintsOnTheCpuOnlyFromInsideArrays) {
  const auto printing = [](std::string_view format, std::string_view arguments, std::string_view string) {
    return kernel("",
                  cat("%slot = alloca ptr\nstore ptr ", string, ", ptr %slot\ncall i32 @vprintf(ptr ", format,
                      ", ptr ", arguments, ')'),
                  R"(@one = internal constant [5 x i8] c"<%s>\00"
                     @two = internal constant [7 x i8] c"%p %lf\00"
                     @open = internal constant [2 x i8] c"ab"
                     declare i32 @vprintf(ptr, ptr))");
  };
  constexpr std::string_view wild = "inttoptr (i64 4096 to ptr)";
  for (const char* level : {"0", "3"}) {
    EXPECT_EQ(run(printing("@one", "%slot", "@two"), level), "<%p %lf>");
    EXPECT_EQ(run(printing("@one", "%slot", "null"), level), "<(null)>");
    for (const std::string& module : {printing(wild, "%slot", "@one"), printing("null", "%slot", "@one"),
                                      printing("@open", "%slot", "@one"), printing("@one", wild, "@one"),
                                      printing("@one", "null", "@one"), printing("@two", "%slot", "@one"),
                                      printing("@one", "%slot", wild), printing("@one", "%slot", "@open")}) {
      EXPECT_THAT([&] { run(module, level); }, testing::ThrowsMessage<std::runtime_error>(
                                                   HasSubstr("prints from memory outside every array")))
          << module;
    }
  }
}

TEST(Import, DropsDebugInformationThatIsNotValid) {
  const std::string rest = R"(!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: FullDebug)
!2 = !{i32 2, !"Debug Info Version", i32 3})";
  testing::internal::CaptureStderr();
  const Compiled compiled = must(compile_ir({kernel("", "", rest)}));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(compiled.diagnostics.at(0).message, HasSubstr("debug information is left out"));
}

TEST(Import, TellsUnnamedKirWithAnAttributeFromAGlobal) {
  for (const char* text : {"@assume(n == 4)\nkernel k(n: i64) {}", "@fastmath # a = b\nkernel k() {}",
                           "@g=global i32 0\ndefine ptx_kernel void @k() { ret void }"}) {
    const Source source{"<source>", text};
    EXPECT_EQ(error_of(compile({&source, 1})), "") << text;
  }
}

TEST(Import, CountsTheBytesOfAggregateParameters) {
  const auto compile_with = [](std::string_view parameters, const char* arch) {
    const Source source{"k.ll", cat("define ptx_kernel void @k(", parameters, ") { ret void }")};
    return compile({&source, 1}, {.arch = arch});
  };
  EXPECT_EQ(error_of(compile_with("i32 %n, [600 x i32] %a", "sm_60")), "");
  EXPECT_THAT(error_of(compile_with("i8 %n, ptr byval([2000 x i32]) %a", "sm_60")), HasSubstr("8004 bytes"));
  EXPECT_THAT(must(compile_with("ptr byval([2000 x i32]) %a", "sm_75")).output, HasSubstr(".version 8.1"));
}

}  // namespace
}  // namespace kirc::test
