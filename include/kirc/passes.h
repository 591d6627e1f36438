// Looking inside the optimiser, for tests of single passes and for finding which pass does what. The names of
// the passes may change from release to release.
#pragma once

#include "kirc/flags.h"

namespace kirc {

// Each is a list of names with commas between.
struct PassRequest {
  std::string passes;      // only these run, on the module as it was lowered or imported
  std::string dump_after;  // or "all"

  bool is_empty() const { return passes.empty() && dump_after.empty(); }
};

KIRC_API std::span<const Flag<PassRequest>> pass_flags();

// The output is LLVM IR: the dumps if there are any, and otherwise the module after the passes.
KIRC_API Result<Compiled> inspect_passes(std::span<const Source> sources, const CompileOptions& options,
                                         const PassRequest& request);

}  // namespace kirc
