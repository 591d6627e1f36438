#include "compiler/toolkit/process.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"

namespace kirc {

Result<ScratchFolder> ScratchFolder::create() {
  llvm::SmallString<128> path;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("kirc", path)) {
    return Error(ErrorKind::Environment,
                 cat("cannot make a temporary folder: ", error.message(), "; set TMPDIR"));
  }
  return ScratchFolder(std::string(path));
}

ScratchFolder::~ScratchFolder() {
  if (!path_.empty()) std::ignore = llvm::sys::fs::remove_directories(path_);
}

std::string ScratchFolder::file(std::string_view name) const { return cat(path_, '/', name); }

Result<ProgramResult> run_program(const std::string& path, const std::vector<std::string>& arguments) {
  const ScratchFolder scratch = KIRC_TRY(ScratchFolder::create());
  const std::string log = scratch.file("log");
  std::vector<llvm::StringRef> words{path};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::string problem;
  const int status = llvm::sys::ExecuteAndWait(path, words, std::nullopt, {"", log, log}, 0, 0, &problem);
  if (status < 0) return Error(ErrorKind::Environment, cat("cannot run ", quote(path), ": ", problem));
  return ProgramResult{status, KIRC_TRY(read_file(log))};
}

}  // namespace kirc
