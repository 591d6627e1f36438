// Ways around wrong code from LLVM 22 and ptxas 13. tests/files/language/backend_faults.kir runs those
// that KIR can meet.
#pragma once

#include <string>
#include <string_view>

namespace llvm {
class Module;
}

namespace kirc {

// LLVM turns `count < 64 ? x << count : 0` into PTX's clamping shift, which sees only the low 32 bits of the
// count.
void mask_wide_shift_counts(llvm::Module& module);

// ptxas reads `max(min(x, 1), 0)` as saturation, which gives 0 for NaN where 1 is right. So a `min` with 1
// must never see NaN. Unless `constants_are_final`, any operand may yet turn out to be 1.
void keep_nan_from_min(llvm::Module& module, bool constants_are_final);

// When a narrow store takes its bits straight from the result of a float instruction, ptxas converts the
// float to an integer instead of truncating its bits. A `mov` in between prevents that.
std::string protect_narrow_stores(std::string_view ptx);

// ptxas computes `neg.s16` and `abs.s16` in 32 bits and forgets to wrap, so -32768 gives 32768. That holds
// for the PTX of both backends. An explicit trip through 32 bits is compiled correctly.
std::string widen_short_negations(std::string ptx);

// LLVM extends f32's flushing of subnormals to f16 and bf16, which CUDA's headers never flush.
std::string keep_subnormal_halves(std::string_view ptx);

// ptxas fails on the indices of debug information when there are several. Debuggers do without them.
std::string drop_debug_indices(std::string ptx);

// Both backends write a quote in a file's name as \", where ptxas ends the string.
std::string escape_quotes_in_paths(std::string ptx);

}  // namespace kirc
