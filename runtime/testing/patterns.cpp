#include "runtime/testing/patterns.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/FileCheck/FileCheck.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/raw_ostream.h>

#include "compiler/support/text.h"

namespace kirc::regression {
namespace {

// FileCheck writes its complaints about a pattern to llvm::errs(), and the library must not print. The linker
// sends every call of that function to the one below; see cmake/Dependencies.cmake.
class ErrorCapture final : public llvm::raw_fd_ostream {
 public:
  ErrorCapture() : raw_fd_ostream(-1, /*shouldClose=*/false, /*unbuffered=*/true) { current() = this; }
  ~ErrorCapture() override { current() = nullptr; }

  static ErrorCapture*& current() {
    thread_local ErrorCapture* capture = nullptr;
    return capture;
  }

  std::string text;

 private:
  void write_impl(const char* bytes, size_t size) override { text.append(bytes, size); }
  bool has_colors() const override { return false; }
};

void keep_message(const llvm::SMDiagnostic& message, void* capture) {
  const bool is_error = message.getKind() == llvm::SourceMgr::DK_Error;
  static_cast<ErrorCapture*>(capture)->text +=
      render({.severity = is_error ? Severity::Error : Severity::Note,
              .message = message.getMessage().str(),
              .file = message.getFilename().str(),
              .line = message.getLineNo(),
              .column = message.getColumnNo() + 1,
              .source_line = message.getLineContents().str()});
}

// Each on its own line of the source, so that messages and [[@LINE]] are right.
std::string check_file(std::span<const Directive> directives) {
  std::string text;
  int line = 1;
  for (const Directive& directive : directives) {
    text.append(directive.line - std::exchange(line, directive.line), '\n');
    const std::string_view modifier =
        directive.word.substr(std::min(directive.word.find('{'), directive.word.size()));
    text += cat(directive.keyword == Keyword::CheckNever ? cat("CHECK-NOT", modifier) : cat(directive.word),
                ": ", directive.text);
  }
  return text + '\n';
}

void run_file_check(const Source& patterns, const Source& input, Findings& findings) {
  ErrorCapture capture;
  llvm::SourceMgr sources;
  sources.setDiagHandler(keep_message, &capture);
  llvm::FileCheck checker({.CheckPrefixes = {"CHECK"}, .CommentPrefixes = {"COM"}});
  const auto add = [&](const Source& source) {
    llvm::SmallString<0> storage;
    const auto raw = llvm::MemoryBuffer::getMemBuffer(source.text, source.name);
    auto buffer = llvm::MemoryBuffer::getMemBufferCopy(checker.CanonicalizeFile(*raw, storage), source.name);
    return sources.getMemoryBuffer(sources.AddNewSourceBuffer(std::move(buffer), {}))->getBuffer();
  };
  const bool is_malformed = checker.readCheckFile(sources, add(patterns));
  if (is_malformed || !checker.checkInput(sources, add(input))) findings.fail(capture.text);
}

}  // namespace

llvm::raw_fd_ostream& real_errs() asm("__real__ZN4llvm4errsEv");
llvm::raw_fd_ostream& wrapped_errs() asm("__wrap__ZN4llvm4errsEv");
llvm::raw_fd_ostream& wrapped_errs() {
  return ErrorCapture::current() != nullptr ? *ErrorCapture::current() : real_errs();
}

void check_patterns(const Source& source, const Case& test, std::string_view text, std::string_view subject,
                    Findings& findings) {
  // With no other pattern before or after it, a CHECK-NOT covers the whole text.
  for (const Keyword keyword : {Keyword::Check, Keyword::CheckNever}) {
    const std::vector<Directive> directives = test.all(keyword);
    if (!directives.empty())
      run_file_check({source.name, check_file(directives)}, {cat(subject), cat(text)}, findings);
  }
}

}  // namespace kirc::regression
