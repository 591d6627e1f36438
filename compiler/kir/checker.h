// Syntax trees to a typed program.
#pragma once

#include <memory>
#include <span>

#include "compiler/kir/program.h"
#include "compiler/support/target.h"

namespace kirc::kir {

// Each file has its own names; `extern fn` finds an `export fn` of another file. The program refers to the
// text in `sources`, and is fit to lower only when nothing was reported as an error.
std::unique_ptr<Program> check(std::span<const std::unique_ptr<syntax::File>> files, const Target& target,
                               SourceMap& sources, Reporter& reporter);

}  // namespace kirc::kir
