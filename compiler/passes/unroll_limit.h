// LLVM unrolls a loop as often as it is asked to, until memory runs out.
#pragma once

namespace llvm {
class Loop;
class ScalarEvolution;
}  // namespace llvm

namespace kirc {

constexpr unsigned max_unrolled_instructions = 1 << 17;

// Whether this loop or one inside it carries a request.
bool asks_for_unrolling(const llvm::Loop& loop);

// Whether those requests together go past the limit.
bool unrolls_too_far(const llvm::Loop& loop, llvm::ScalarEvolution& evolution);

}  // namespace kirc
