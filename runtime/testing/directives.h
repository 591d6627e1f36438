// The directives in a file's comments.
#pragma once

#include <vector>

#include "kirc/compile.h"

namespace kirc::regression {

// Those up to Matrix say what to do, and the rest what must come of it.
enum class Keyword : uint8_t {
  Compile,
  Run,
  Options,
  Arch,
  Backend,
  Matrix,
  Baseline,
  Budget,
  Check,  // any of FileCheck's
  CheckNever,
  Error,
  Unsuited,
  Output,
  Expect,
};

// It points into the source.
struct Directive {
  Keyword keyword;
  std::string_view word;  // as written: CHECK-NEXT
  std::string_view text;  // after the colon and one space
  std::string_view source_line;
  int line = 0;
  bool follows_code = false;
};

// A word that is nearly a directive is an error, since the test would otherwise check less than it seems to.
Result<std::vector<Directive>> read_directives(const Source& source);

// Points at the directive.
Diagnostic at(const Source& source, const Directive& directive, std::string message);

// The same error, with its first message at the directive.
Error at(const Source& source, const Directive& directive, Error error);

}  // namespace kirc::regression
