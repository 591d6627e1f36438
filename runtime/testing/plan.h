// From directives to the cases of a file, and their variants.
#pragma once

#include "compiler/support/words.h"
#include "kirc/device.h"
#include "kirc/passes.h"
#include "runtime/testing/directives.h"

namespace kirc::regression {

// What the words of a case come to.
struct Settings {
  CompileOptions compile;
  std::vector<std::string> files;  // more sources
  Stage stage = Stage::Ptx;
  PassRequest passes;
  std::optional<Dim3> block;
  int64_t shared_bytes = 0;
  // The rest is for a run.
  std::string kernel;
  std::optional<Dim3> grid;
  bool on_gpu = false;
  bool check = false;
  std::vector<std::string> values;  // NAME=VALUE
  std::vector<std::string> prints;
};

// One choice from each line of the matrix.
struct Variant {
  std::string name;
  std::string key;  // the options that shape the code, which name its part of the baseline
  Settings settings;
};

struct Case {
  bool is_run = false;
  int line = 0;  // of its COMPILE or RUN; 0 when it has none
  std::vector<Directive> expectations;
  std::vector<Variant> variants;

  std::vector<Directive> all(Keyword keyword) const;
  bool has(Keyword keyword) const { return !all(keyword).empty(); }
  bool uses_baseline() const { return has(Keyword::Baseline) || (!is_run && expectations.empty()); }
};

// There is always one case. They point into the source.
Result<std::vector<Case>> plan_cases(const Source& source);

}  // namespace kirc::regression
