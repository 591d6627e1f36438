// Syntax trees to a typed program.
#pragma once

#include <memory>
#include <span>

#include "compiler/kir/program.h"
#include "compiler/support/target.h"

namespace kirc::kir {

// The one instance of a generic kernel to compile, in place of the files' kernels.
struct InstanceRequest {
  std::unique_ptr<syntax::File> file;  // it owns `generic`, and declares any records that this names
  const syntax::Expr* generic;
};

// Each file comes after those that it imports, and sees their names and its own. `extern fn` finds an
// `export fn` of another file. The program refers to the text in `sources`, and is fit to lower only when
// nothing was reported as an error.
std::unique_ptr<Program> check(std::span<const std::unique_ptr<syntax::File>> files, const Target& target,
                               SourceMap& sources, Reporter& reporter,
                               const InstanceRequest* request = nullptr);

}  // namespace kirc::kir
