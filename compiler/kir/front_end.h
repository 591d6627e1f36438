// KIR text to a typed program.
#pragma once

#include "compiler/kir/program.h"
#include "compiler/support/target.h"

namespace kirc::kir {

struct CheckedSources {
  std::vector<std::unique_ptr<syntax::File>> files;  // the imported ones too
  std::unique_ptr<Program> program;
  std::vector<Diagnostic> warnings;
};

// Parses the sources and what they import, puts the defined values in place of their constants' and aliases',
// and checks the result.
Result<CheckedSources> run_front_end(std::span<const Source> sources, const CompileOptions& options,
                                     const Target& target, SourceMap& source_map);

// Its last step, for a program without errors. A fact can be read only once the parameters' types are known.
void check_assumptions(const Program& program, Reporter& reporter);

}  // namespace kirc::kir
