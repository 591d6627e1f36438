// Text as editors and shells save it gives what clean text gives, and a user's text stays text.
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/JSON.h>

#include "compiler/ptx/lexer.h"
#include "kirc/arrays.h"
#include "kirc/ptx.h"
#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

using testing::AllOf;

std::string replacing(std::string_view text, char old, std::string_view with) {
  return join(text, "", [&](char c) { return c == old ? cat(with) : cat(c); });
}

std::string utf16(const std::string& text, bool is_big_endian) {
  llvm::SmallVector<llvm::UTF16> units;
  llvm::convertUTF8ToUTF16String("\xEF\xBB\xBF" + text, units);
  return join(units, "", [&](llvm::UTF16 unit) {
    const auto low = static_cast<char>(unit);
    const auto high = static_cast<char>(unit >> 8);
    return is_big_endian ? cat(high, low) : cat(low, high);
  });
}

// `comment` starts one.
std::map<std::string, std::string> as_saved(const std::string& text, std::string_view comment) {
  const std::string with_scripts = cat(text, comment, " café 核函数 ядро\n");
  return {{"CRLF", replacing(text, '\n', "\r\n")},
          {"a byte-order mark", "\xEF\xBB\xBF" + text},
          {"UTF-16LE", utf16(replacing(with_scripts, '\n', "\r\n"), false)},
          {"UTF-16BE", utf16(with_scripts, true)},
          {"no final newline", text.substr(0, text.size() - 1)},
          {"other scripts", with_scripts},
          {"Latin-1 and Shift JIS", cat(text, comment, " caf\xE9 \x95\x5C\n")}};
}

constexpr const char* kir = "kernel k(x: f32[::1]) {\n\tx[0] = 1\n}\n";
constexpr const char* ir = "define ptx_kernel void @k(ptr %p) {\n\tstore i32 7, ptr %p\n\tret void\n}\n";
constexpr const char* helper =
    ".version 6.3\n.target sm_75\n.address_size 64\n.visible .func (.param .b32 r) seven() {\n"
    "\tst.param.b32 [r], 7;\n\tret;\n}\n";

TEST(SavedInput, KirAndIrCompileAlike) {
  for (const auto& [text, comment] : {std::pair(kir, "#"), std::pair(ir, ";")}) {
    const Source clean{"<stdin>", text};
    for (const auto& [how, bytes] : as_saved(text, comment)) {
      const Source source{"<stdin>", bytes};
      const Result<Compiled> compiled = compile({&source, 1});
      EXPECT_EQ(compiled ? compiled->output : error_of(compiled), must(compile({&clean, 1})).output) << how;
    }
  }
}

TEST(SavedInput, PtxIsMeasuredAlike) {
  const Source clean{"<stdin>", helper};
  const Stats expected = must(measure({&clean, 1}));
  auto forms = as_saved(helper, "//");
  forms["CR"] = replacing(helper, '\n', "\r");
  for (const auto& [how, bytes] : forms) {
    SCOPED_TRACE(how);
    const Source source{"<stdin>", bytes};
    const Stats stats = must(measure({&source, 1}));
    EXPECT_EQ(to_json(stats), to_json(expected));
    EXPECT_TRUE(must(diff(expected, stats)).is_same);
    EXPECT_EQ(must(normal_form(source)), must(normal_form(clean)));
  }
}

constexpr const char* caller =
    "declare i32 @seven()\ndefine ptx_kernel void @k(ptr %p) {\n%v = call i32 @seven()\n"
    "store i32 %v, ptr %p\nret void\n}";

TEST(SavedInput, PtxIsLinked) {
  KIRC_NEEDS(has(Component::Ptxas), "ptxas");
  const Source source{"k.ll", caller};
  for (const auto& [how, bytes] : as_saved(helper, "//"))
    EXPECT_EQ(error_of(compile({&source, 1}, {.link = {{"seven.ptx", bytes}}}, Stage::Cubin)), "") << how;
}

TEST(SavedInput, PtxIsLoadedOnAGpu) {
  KIRC_NEEDS(gpu() != nullptr, "a GPU");
  const Compiled compiled = must(compile_text(kir));
  for (const auto& [how, bytes] : as_saved(compiled.output, "//"))
    EXPECT_EQ(error_of(gpu()->load_code({"k.ptx", bytes}, compiled.kernels)), "") << how;
}

TEST(SavedInput, OnlyCommentsAndStringsOfPtxMayGoBeyondAscii) {
  EXPECT_EQ(must(ptx::to_ascii({"a.ptx", cat("\xEF\xBB\xBFret; // é\r\n", '\0')})), "ret; // ??\n");
  EXPECT_THAT(error_of(ptx::to_ascii({"a.ptx", "\nmov\xC2\xA0%r1"})),
              HasSubstr("a.ptx:2:4: error: cannot use a no-break space"));
}

TEST(SavedInput, DirectivesAreObeyed) {
  const ScratchFolder folder = must(ScratchFolder::create());
  const std::string path = folder.file("my café's test.kir");
  for (const auto& [how, bytes] : as_saved(cat(kir, "# COMPILE:\n# CHECK: no such code\n"), "#")) {
    must(write_file(path, bytes));
    const CommandResult result = run_kirc({"test", path});
    EXPECT_THAT(result.output, AllOf(HasSubstr("CHECK: no such code"), HasSubstr("1 failed"))) << how;
  }
}

TEST(SavedInput, BaselinesAreRead) {
  const ScratchFolder folder = must(ScratchFolder::create());
  const std::string path = folder.file("k.kir");
  must(write_file(path, kir));
  ASSERT_EQ(run_kirc({"test", "--update", path}).status, 0);
  for (const auto& [how, bytes] : as_saved(must(read_file(path + ".baseline")), "#")) {
    must(write_file(path + ".baseline", bytes));
    EXPECT_THAT(run_kirc({"test", path}).output, HasSubstr("1 passed, 0 failed")) << how;
  }
}

std::string npy(const std::string& shape, size_t data_bytes) {
  const std::string header = cat("{'descr': '<f4', 'fortran_order': False, 'shape': ", shape, "}\n");
  return cat("\x93NUMPY\x01", '\0', static_cast<char>(header.size()), '\0', header,
             std::string(data_bytes, 0));
}

TEST(SavedInput, AnImpossibleShapeIsRefused) {
  const Type real = Type::of(Scalar::F32);
  EXPECT_EQ(must(parse_npy(npy("(0, 5)", 0), real)).shape, (std::vector<int64_t>{0, 5}));
  EXPECT_THAT(error_of(parse_npy(npy("('-1', '-1')", 4), real)), HasSubstr("damaged"));
  EXPECT_THAT(error_of(parse_npy(npy("(0, 4294967296, 4294967296)", 0), real)), HasSubstr("damaged"));
}

constexpr std::string_view awkward = "-a \"b\" 'c' $(d) é\\\n.entry e";

TEST(UsersText, StaysTextInPtx) {
  KIRC_NEEDS(has(Component::Ptxas), "ptxas");
  const Source source{cat(awkward, ".kir"),
                      "kernel k(x: f32[::1]) {\n  print(\"100%d é \\\" */\", x[0])\n"
                      "  assert x[1] > 0, \"%s \\n é\"\n}"};
  for (const Backend backend : {Backend::Nvptx, Backend::Nvvm}) {
    KIRC_NEEDS(backend == Backend::Nvptx || has(Component::Libnvvm), "libNVVM");
    const CompileOptions options{.backend = backend, .lineinfo = true, .bounds_check = true};
    const std::string code = must(compile({&source, 1}, options)).output;
    EXPECT_THAT(code, Not(HasSubstr("\n.entry e")));
    EXPECT_EQ(must(ptx::to_ascii({"k.ptx", code})), code);
    EXPECT_EQ(error_of(compile({&source, 1}, options, Stage::Cubin)), "");
  }
}

TEST(UsersText, StaysTextInJson) {
  const Source source{cat(awkward, ".kir"), kir};
  llvm::Expected<llvm::json::Value> json = llvm::json::parse(to_json(must(measure({&source, 1}))));
  ASSERT_TRUE(static_cast<bool>(json));
  EXPECT_EQ(json->getAsObject()->getString("file").value_or("").str(), source.name);
}

}  // namespace
}  // namespace kirc::test
