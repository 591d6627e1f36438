// KIR text to a typed program.
#pragma once

#include "compiler/kir/program.h"
#include "compiler/support/target.h"

namespace kirc::kir {

struct CheckedSources {
  std::vector<std::unique_ptr<syntax::File>> files;
  std::unique_ptr<Program> program;
  std::vector<Diagnostic> warnings;
};

// Parses the sources, puts the defined values in place of their constants', and checks the result.
Result<CheckedSources> run_front_end(std::span<const Source> sources,
                                     const std::map<std::string, std::string>& defines, const Target& target,
                                     SourceMap& source_map);

}  // namespace kirc::kir
