#include "compiler/passes/long_functions.h"

#include <array>

namespace kirc {
namespace {

struct Bound {
  llvm::StringLiteral pass;
  unsigned instructions;
  unsigned blocks;
};

constexpr unsigned any = ~0U;

// Each figure is for a kernel of that many statements, of about five instructions each.
constexpr auto bounds = std::to_array<Bound>({
    {"slsr", 4096, any},                    // 3.3 s for 2,000 strided accesses
    {"load-store-vectorizer", 16384, any},  // 1.9 s for 6,000
    {"GVNPass", 16384, 2048},               // 14 s for 6,000 `if`s
    {"loop-reduce", any, 2048},             // 1.6 s for those
    {"gvn", 16384, 2048},                   // 2.2 s for 600 loops
});

const Bound* bound_of(llvm::StringRef pass) {
  const auto* found = llvm::find_if(bounds, [&](const Bound& bound) { return bound.pass == pass; });
  return found == bounds.end() ? nullptr : found;
}

}  // namespace

bool is_too_long_for(llvm::StringRef pass, const llvm::Function& function) {
  const Bound* bound = bound_of(pass);
  return bound != nullptr &&
         (function.size() > bound->blocks ||
          (bound->instructions != any && function.getInstructionCount() > bound->instructions));
}

}  // namespace kirc
