// No input takes the host process down. A failure of one of these tests is often a crash.
#include <llvm/AsmParser/Parser.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/thread.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "compiler/import/plain_ir.h"
#include "compiler/pipeline.h"
#include "compiler/support/child_process.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

using testing::AllOf;

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int index = 0; index < count; ++index) all += text;
  return all;
}

std::string kernel(const std::string& body, const std::string& rest = "") {
  return cat("define void @k(ptr %p, i32 %n) {\n", body, "\nret void\n}\n", rest,
             "\n!nvvm.annotations = !{!0}\n!0 = !{ptr @k, !\"kernel\", i32 1}\n");
}

std::string bitcode_of(const std::string& text) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic problem;
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*llvm::parseAssemblyString(text, problem, context), stream);
  return bitcode;
}

// The same on every run. It spares the magic number.
std::string damaged(std::string bytes, unsigned seed) {
  std::mt19937 random(seed);
  for (int flip = 0; flip < 2; ++flip) {
    char& byte = bytes[4 + (random() % (bytes.size() - 4))];
    byte = static_cast<char>(byte ^ (1 << (random() % 8)));
  }
  return bytes;
}

Result<Compiled> compile_one(const Source& source, const CompileOptions& options = {}) {
  return compile({&source, 1}, options);
}

std::string end_of(void (*work)(), const ChildLimits& limits = {}) {
  return error_of(run_in_child([&] { return work(), std::string(); }, [] {}, limits));
}

TEST(ChildProcess, GivesAnAnswerLargerThanAPipeHolds) {
  const std::string answer = repeated("0123456789", 100'000);
  EXPECT_EQ(must(run_in_child([&] { return std::string(answer); }, [] {})), answer);
}

TEST(ChildProcess, TellsHowItEnded) {
  EXPECT_THAT(end_of([] { std::abort(); }), HasSubstr("crashed (Aborted)"));
  EXPECT_THAT(end_of([] { std::exit(0); }), HasSubstr("ended without a result"));
  EXPECT_THAT(end_of([] { ::pause(); }, {.idle = std::chrono::seconds(0)}), HasSubstr("made no progress"));
  const auto spin = [] {
    while (true) std::this_thread::yield();
  };
  EXPECT_THAT(end_of(spin, {.working = std::chrono::seconds(1)}), HasSubstr("was stopped after 1 s"));
}

TEST(ChildProcess, WorksForAHostThatIgnoresItsChildren) {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  const Result<std::string> answer = run_in_child([] { return std::string("yes"); }, [] {});
  const std::string end = end_of([] { std::abort(); });
  std::ignore = std::signal(SIGCHLD, before);
  EXPECT_EQ(must(answer), "yes");
  EXPECT_THAT(end, HasSubstr("ended without a result"));
}

TEST(Contain, BitcodeGivesWhatItsTextGives) {
  const std::string text = kernel("store i32 %n, ptr %p");
  const Source bitcode{"k.bc", bitcode_of(text)};
  const Compiled compiled = must(compile_one(bitcode));
  EXPECT_EQ(compiled.output, must(compile_one({"k.ll", text})).output);
  ASSERT_EQ(compiled.kernels.size(), 1);
  EXPECT_EQ(compiled.kernels[0].parameters.size(), 2);

  const std::string printing = R"(
      @text = internal constant [3 x i8] c"hi\00"
      declare i32 @vprintf(ptr, ptr)
      define ptx_kernel void @k() {
        call i32 @vprintf(ptr @text, ptr null)
        ret void
      })";
  const Source source{"k.bc", bitcode_of(printing)};
  std::string printed;
  const auto device = open_cpu_device({.print = [&](std::string_view piece) { printed += piece; }});
  must(must(device->load({&source, 1}, {}))->run("k", {}, {}));
  EXPECT_EQ(printed, "hi");
}

TEST(Contain, DamagedBitcodeIsAnError) {
  const std::string bitcode =
      bitcode_of(kernel("%v = load i32, ptr %p, !range !1\nstore i32 %v, ptr %p", "!1 = !{i32 0, i32 9}"));
  int crashes = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    const Result<Compiled> compiled = compile_one({"k.bc", damaged(bitcode, seed)});
    if (compiled) continue;
    EXPECT_EQ(compiled.error().kind, ErrorKind::Input) << compiled.error().text();
    crashes += compiled.error().text().find("the process that compiled it") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(crashes, 0) << "none of these files tests the child process";
}

TEST(Contain, DamagedLibdeviceIsAnError) {
  const std::string bitcode = bitcode_of("define float @__nv_sinf(float %x) {\nret float %x\n}");
  const ScratchFolder folder = must(ScratchFolder::create());
  const std::string path = folder.file("libdevice.10.bc");
  int crashes = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    must(write_file(path, damaged(bitcode, seed)));
    const std::string error = error_of(
        compile_text("kernel k(x: f32[::1]) { x[0] = sin(x[0]) }", {.toolkit = {.libdevice = path}}));
    if (error.find("the process that compiled it") == std::string::npos) continue;
    EXPECT_THAT(error, AllOf(HasSubstr(path), HasSubstr("is not a usable libdevice")));
    ++crashes;
  }
  EXPECT_GT(crashes, 0) << "none of these files tests the child process";
}

TEST(Contain, ThreadsCompileWhileOthersFork) {
  const std::string text = kernel("store i32 %n, ptr %p");
  const std::array<Source, 2> sources{Source{"k.ll", text}, Source{"k.bc", bitcode_of(text)}};
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (size_t index = 0; index < 4; ++index) {
    threads.emplace_back([&, index] {
      for (int round = 0; round < 10; ++round) EXPECT_EQ(error_of(compile_one(sources[index % 2])), "");
    });
  }
}

// Each of these parses, or nearly, and crashes or ends a process that hands it to LLVM or libNVVM.
std::vector<std::string> odd_modules() {
  return {
      kernel("%v = call i32 @llvm.nvvm.abs.i()\nstore i32 %v, ptr %p", "declare i32 @llvm.nvvm.abs.i()"),
      kernel(R"(%v = call i32 @"\6Clvm.nvvm.clz.i"())", R"(declare i32 @"\6Clvm.nvvm.clz.i"())"),
      kernel("%v = load i32, ptr %p, !range !1", "!1 = !{null, null}"),
      kernel("", "  !nvvm.annotations = !{!1}\n!1 = !{ptr @k, null, null}"),
      kernel("", "!nvvm.annotations = !{!1}\n!1 = !{ptr @k, !\"grid_constant\", !{i32 77, null}}"),
      kernel("", "define {} @f({} %a) { ret {} %a }"),
      kernel("",
             "@a = global i8 0\n@g = global [2 x double] "
             "[double 1.0, double bitcast(i64 ptrtoint(ptr @a to i64) to "
             "double)]"),
      kernel("call void @kirc.fail()", "define internal void @kirc.fail() { ret void }"),
      kernel("call void @vprintf()", "declare void @vprintf()"),
      kernel("call i32 @llvm.nvvm.atomic.load.inc.32.p0i32(i32 1, i32 1)",
             "declare i32 @llvm.nvvm.atomic.load.inc.32.p0i32(i32, i32)"),
      kernel("%v = load <vscale x 4 x i32>, ptr %p\nstore volatile <vscale x 4 x i32> %v, ptr %p"),
      kernel("%v = load x86_fp80, ptr %p\n%w = fmul x86_fp80 %v, %v\nstore x86_fp80 %w, ptr %p"),
      kernel(R"(call void asm sideeffect "mov.u32 $7, 0;", "r"(i32 %n))"),
      kernel(R"(call void asm sideeffect "// $0", "{nowhere}"(i32 %n))"),
  };
}

TEST(Contain, OddIrIsAnError) {
  for (const std::string& text : odd_modules()) {
    const Result<Compiled> compiled = compile_one({"k.ll", text});
    EXPECT_TRUE(!compiled && compiled.error().kind == ErrorKind::Input) << text << error_of(compiled);
  }
}

TEST(Contain, OddIrDoesNotReachLibnvvmOrTheHostBackendInThisProcess) {
  KIRC_NEEDS(has(Component::Libnvvm), "libNVVM");
  for (const std::string& text : odd_modules()) {
    const Source source{"k.ll", text};
    // Each takes some of them.
    EXPECT_THAT(error_of(compile_one(source, {.backend = Backend::Nvvm})), Not(HasSubstr("internal error")));
    EXPECT_THAT(error_of(compile_for_host({&source, 1}, {}, false)), Not(HasSubstr("internal error")));
  }
}

TEST(Contain, NumbasDialectNeedsNoChild) {
  const std::string text = kernel(
      "B0:\n%\".1\" = call i32 @\"llvm.nvvm.read.ptx.sreg.tid.x\"(), !range !1 ; <a comment>\n"
      "call void @\"llvm.nvvm.barrier0\"()\nstore double -1.5e+10, double* %p, align 8");
  EXPECT_TRUE(importing::survey_text(text).is_plain);
  for (const char* odd : {"%t = type {i8}", "<4 x i8>", R"("a"="b")", "!DIFile()", "@llvm.ctlz.i32", "i7"})
    EXPECT_FALSE(importing::survey_text(text + odd).is_plain) << odd;
}

TEST(Contain, NestingNeedsLittleOfTheCallersStack) {
  const auto assigning = [](const std::string& value) {
    return cat("kernel k(x: f32[:]) { x[0] = ", value, " }");
  };
  const auto nested_type = [](int depth) {
    return kernel(cat("%a = alloca ", repeated("[1 x ", depth), "i8", repeated("]", depth)));
  };
  std::string chain;
  for (int id = 1; id < 30'000; ++id) chain += cat('!', id, " = !{!", id + 1, "}\n");
  constexpr unsigned stack_bytes = 64 << 10;
  llvm::thread(std::optional(stack_bytes), [&] {
    for (const std::string& text : {assigning(repeated("(", 250) + "x[1]" + repeated(")", 250)),
                                    assigning(repeated("x[1] + ", 990) + "x[1]")}) {
      const Source source{"k.kir", text};
      EXPECT_EQ(error_of(compile_one(source)), "");
      EXPECT_EQ(error_of(compile_for_host({&source, 1}, {}, false)), "");
      EXPECT_EQ(error_of(format(source)), "");
    }
    EXPECT_THAT(error_of(compile_text(assigning(repeated("(", 100'000)))), HasSubstr("nested"));
    EXPECT_EQ(error_of(compile_one({"k.ll", nested_type(250)})), "");
    EXPECT_THAT(error_of(compile_one({"k.ll", nested_type(100'000)})),
                HasSubstr("nested more than 256 deep"));
    EXPECT_EQ(error_of(compile_one({"k.ll", kernel("", chain + "!30000 = !{}")})), "");
  }).join();
}

}  // namespace
}  // namespace kirc::test
