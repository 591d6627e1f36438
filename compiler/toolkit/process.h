// Running the toolkit's programs.
#pragma once

#include <string>
#include <vector>

#include "kirc/result.h"

namespace kirc {

// A new private folder, removed with the object.
class ScratchFolder {
 public:
  static Result<ScratchFolder> create();
  ScratchFolder(ScratchFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~ScratchFolder();

  std::string file(std::string_view name) const;

 private:
  explicit ScratchFolder(std::string path) : path_(std::move(path)) {}
  std::string path_;
};

struct ProgramResult {
  int status;
  std::string output;  // standard output and error together
};

// No shell is involved, so the arguments arrive as they are.
Result<ProgramResult> run_program(const std::string& path, const std::vector<std::string>& arguments);

}  // namespace kirc
