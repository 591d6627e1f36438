// The options as the compiler reads them: checked, and with all that one implies of another worked out.
#pragma once

#include "compiler/options/arithmetic.h"
#include "compiler/support/target.h"
#include "kirc/compile.h"

namespace kirc {

enum class Language : uint8_t { Kir, NvvmIr };

// Whether each number is in the range that its row gives.
Status check_ranges(const CompileOptions& options);

// For those who assemble PTX that is already compiled.
inline bool wants_line_info(const CompileOptions& options) { return options.lineinfo || options.debug; }

class ResolvedOptions : public CompileOptions {
 public:
  // Also refuses an option that means nothing for the sources' language.
  static Result<ResolvedOptions> resolve(const CompileOptions& options, Language language);

  // The rules that a source asks for, with those that the options add.
  Arithmetic applied_to(Arithmetic asked) const;

  Target target;

 private:
  ResolvedOptions(const CompileOptions& options, const Target& found);

  // The compiler reads these through `target` and Unit::arithmetic.
  using CompileOptions::approximate_division;
  using CompileOptions::approximate_sqrt;
  using CompileOptions::arch;
  using CompileOptions::fastmath;
  using CompileOptions::flush_subnormals;
  using CompileOptions::fuse_multiply_add;
};

}  // namespace kirc
