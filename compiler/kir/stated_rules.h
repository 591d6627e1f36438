// The `arithmetic` item, by which a KIR text states the rules that its values depend on.
#pragma once

#include <memory>
#include <span>

#include "compiler/kir/syntax.h"
#include "compiler/options/arithmetic.h"

namespace kirc::kir {

// The rules hold for the whole compile, so all the items of all the files must agree.
Arithmetic stated_arithmetic(std::span<const std::unique_ptr<syntax::File>> files, Reporter& reporter);

}  // namespace kirc::kir
