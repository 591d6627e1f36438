#include "tests/support/file_tests.h"

#include <llvm/ADT/StringExtras.h>

#include "tests/support/helpers.h"

namespace kirc::test {
namespace {

using Words = std::vector<std::string>;

struct Case {
  Words arguments;
  std::string expected;
  Words wanted;
  Words unwanted;

  bool has(std::string_view word) const { return std::ranges::count(arguments, word) > 0; }
  bool uses_patterns() const { return !wanted.empty() || !unwanted.empty(); }
  bool runs_everywhere() const { return arguments[0] == "run" && !has("--device") && !has("--check"); }
  bool compiles_on_both() const {
    return arguments[0] != "run" && arguments[0] != "fmt" && uses_patterns() && !has("--backend");
  }
};

struct Variant {
  std::string name;
  Words run_flags;
  std::string backend;  // for a GPU
};

// The first is the one that runs every case.
const std::array<Variant, 5>& variants() {
  static const std::array<Variant, 5> all{{
      {"main", {"--device", "cpu"}},
      {"cpu_O0", {"--device", "cpu", "-O0"}},
      {"checked", {"--check"}},
      {"gpu_nvptx", {"--device", "cuda"}, "nvptx"},
      {"gpu_nvvm", {"--device", "cuda", "--backend", "nvvm"}, "nvvm"},
  }};
  return all;
}

std::vector<Case> read_cases(const std::string& path) {
  std::vector<Case> cases;
  const std::string text = must(read_file(path));
  for (llvm::StringRef line : llvm::split(text, '\n')) {
    if (line.consume_front("#$ ")) {
      Words& arguments = cases.emplace_back().arguments;
      for (const llvm::StringRef word : llvm::split(line, ' '))
        arguments.push_back(word == "%s" ? path : word.str());
    } else if (line.consume_front("#>")) {
      cases.at(cases.size() - 1).expected += line.substr(1).str() + '\n';
    } else if (line.starts_with("#? ") || line.starts_with("#! ")) {
      Case& current = cases.at(cases.size() - 1);
      (line[1] == '?' ? current.wanted : current.unwanted).push_back(line.substr(3).str());
    }
  }
  return cases;
}

void record(const std::string& path, const Words& outputs) {
  std::string updated;
  auto output = outputs.begin();
  const std::string text = must(read_file(path));
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(text).rtrim('\n'), '\n')) {
    if (!line.starts_with("#>")) updated += line.str() + '\n';
    if (!line.starts_with("#$ ")) continue;
    for (llvm::StringRef rest = *output++; !rest.empty(); rest = rest.split('\n').second) {
      updated += rest.starts_with('\n') ? "#>\n" : "#> " + rest.split('\n').first.str() + '\n';
    }
  }
  must(write_file(path, updated));
}

std::string output_of(Words arguments, const Words& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
  const CommandResult result = run_kirc(arguments);
  return result.status == 0 ? result.output : cat(result.output, "[exit ", result.status, "]\n");
}

void expect_output(const Case& test, const std::string& output) {
  SCOPED_TRACE("kirc " + join(test.arguments, " "));
  if (!test.uses_patterns()) {
    EXPECT_EQ(output, test.expected);
  }
  for (const std::string& text : test.wanted) EXPECT_THAT(output, HasSubstr(text));
  for (const std::string& text : test.unwanted) EXPECT_THAT(output, Not(HasSubstr(text)));
}

class FileTest final : public testing::Test {
 public:
  FileTest(std::string path, const Variant& variant) : path_(std::move(path)), variant_(variant) {}

  void TestBody() override {
    const std::vector<Case> cases = read_cases(path_);
    ASSERT_FALSE(cases.empty()) << "the file has no #$ line";
    if (variant_.backend == "nvvm") {
      KIRC_NEEDS(has(Component::Libnvvm), "libNVVM");
    }
    if (!variant_.backend.empty() && gpu() == nullptr) return only_assemble();
    const bool is_main = &variant_ == variants().data();
    const bool updates = is_main && std::getenv("KIRC_UPDATE") != nullptr;
    Words outputs;
    for (const Case& test : cases) {
      if (!is_main && !test.runs_everywhere()) continue;
      const std::string output =
          output_of(test.arguments, test.runs_everywhere() ? variant_.run_flags : Words());
      outputs.push_back(test.uses_patterns() ? "" : output);
      if (!updates || test.uses_patterns()) expect_output(test, output);
      if (test.compiles_on_both() && has(Component::Libnvvm))
        expect_output(test, output_of(test.arguments, {"--backend", "nvvm"}));
    }
    if (updates) record(path_, outputs);
  }

 private:
  void only_assemble() const {
    const Stage stage = has(Component::Ptxas) ? Stage::Cubin : Stage::Ptx;
    const CompileOptions options{.arch = "sm_90",
                                 .backend = variant_.backend == "nvvm" ? Backend::Nvvm : Backend::Nvptx};
    ASSERT_EQ(error_of(compile_text(must(read_file(path_)), options, stage)), "");
    GTEST_SKIP() << "it compiles; running it needs a GPU";
  }

  std::string path_;
  const Variant& variant_;
};

}  // namespace

void register_file_tests(const std::string& folder) {
  for (const std::string& path : kir_files_under(folder)) {
    std::string name = std::filesystem::path(path).lexically_relative(folder).replace_extension();
    std::ranges::replace(name, '/', '_');
    const bool runs_everywhere = std::ranges::any_of(read_cases(path), &Case::runs_everywhere);
    for (const Variant& variant : std::span(variants()).first(runs_everywhere ? variants().size() : 1)) {
      testing::RegisterTest("File", cat(name, '_', variant.name).c_str(), nullptr, nullptr, path.c_str(), 1,
                            [path, &variant]() -> testing::Test* { return new FileTest(path, variant); });
    }
  }
}

}  // namespace kirc::test
