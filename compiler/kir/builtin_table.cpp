#include <limits>
#include <numbers>

#include "compiler/kir/builtins.h"

namespace kirc::kir {
namespace {

using namespace recipe;
using enum Scalar;

constexpr TypeSet none = 0;
constexpr TypeSet signed_ints = set_of(I8, I16, I32, I64);
constexpr TypeSet unsigned_ints = set_of(U8, U16, U32, U64);
constexpr TypeSet ints = signed_ints | unsigned_ints;
constexpr TypeSet word_ints = set_of(I32, I64, U32, U64);
constexpr TypeSet wide_floats = set_of(F32, F64);
constexpr TypeSet halves = set_of(F16, BF16);
constexpr TypeSet floats = wide_floats | halves;
constexpr TypeSet complexes = set_of(C64, C128);
constexpr TypeSet words = word_ints | wide_floats;
constexpr TypeSet loadable = ints | floats | vectors;
constexpr TypeSet any_value = loadable | loose_vectors | complexes | set_of(Bool);

constexpr std::string_view unary = "(x: T) -> T";
constexpr std::string_view binary = "(x: T, y: T) -> T";
constexpr std::string_view several = "(x: T, y: T, ...) -> T";
constexpr std::string_view predicate = "(x: T) -> bool";
constexpr std::string_view update = "(element: atomic T, value: T) -> T";
constexpr std::string_view vote = "(mask: int, predicate: bool) -> bool";
constexpr std::string_view load = "(element: global T) -> T";
constexpr std::string_view store = "(element: global T, value: T)";

// An overload without a description shares that of the row above.
// clang-format off
constexpr auto indices = std::to_array<Builtin>({
  {"threadIdx", "xyz", none, Register{"tid"}, "The thread's place in its block."},
  {"blockIdx", "xyz", none, Register{"ctaid"}, "The block's place in the grid."},
  {"blockDim", "xyz", none, Register{"ntid"}, "Threads in a block."},
  {"gridDim", "xyz", none, Register{"nctaid"}, "Blocks in the grid."},
  {"grid", "xyz", none, Register{"grid"}, "`blockIdx * blockDim + threadIdx`."},
  {"gridsize", "xyz", none, Register{"gridsize"}, "`gridDim * blockDim`."},
  {"laneid", "i64", none, Register{"laneid"}, "The thread's place in its warp."},
  {"warpsize", "integer literal", none, Literal{32}, "32."},
});

constexpr auto general = std::to_array<Builtin>({
  {"range", "(start: T, stop: T, step: T)", ints, Form::Range, "What a `for` loop counts over. `start` and `step` are optional."},
  {"len", "(x: any) -> i64", none, Form::Len, "The first extent of an array; the length of a tuple or vector."},
  {"print", "(value: any, ...)", none, Form::Print, "Prints strings and values on one line, with spaces between them."},
  {"view_of", "(element: place T) -> T[::1]", none, Form::ViewOf, "A view of just this array element, field or record variable. `T` may be a record."},
  {"abs", unary, ints, Library{"integer_abs"}, "The absolute value."},
  {"abs", unary, floats, Intrinsic{"llvm.fabs"}},
  {"abs", "(x: T) -> R", complexes, Library{"complex_abs"}},
  {"min", several, signed_ints, Intrinsic{"llvm.smin"}, "The least. NaN is passed over."},
  {"min", several, unsigned_ints, Intrinsic{"llvm.umin"}},
  {"min", several, floats, Intrinsic{"llvm.minimumnum"}},
  {"max", several, signed_ints, Intrinsic{"llvm.smax"}, "The greatest. NaN is passed over."},
  {"max", several, unsigned_ints, Intrinsic{"llvm.umax"}},
  {"max", several, floats, Intrinsic{"llvm.maximumnum"}},
  {"divmod", "(x: T, y: T) -> (T, T)", ints | floats, Library{"quotient_and_remainder"}, "`(x // y, x % y)`."},
  {"selp", "(condition: bool, x: T, y: T) -> T", any_value, Library{"choose"}, "`x` if the condition holds, else `y`. Both are evaluated. A vector of bools chooses each lane."},
  {"address", "(element: place T) -> u64", any_value, Special::Address, "The element's generic address, for inline PTX or `array_at`."},
  {"array_at", "(T, address: u64, extent: index, ...) -> T[::1]", none, Form::ArrayAt, "The array in C order that starts at this address, with an axis for each extent."},
  {"dot", "(x: T, y: T) -> R", vectors | loose_vectors, Form::Dot, "`x[0] * y[0] + x[1] * y[1] + ...`, added in that order."},
  {"cross", "(x: vector, y: vector) -> vector", none, Form::Cross, "The cross product of two vectors of three lanes."},
  {"all", "(mask: vector) -> bool", none, Form::All, "Whether every lane of a vector of bools is true."},
  {"any", "(mask: vector) -> bool", none, Form::Any, "Whether some lane is true."},
});

constexpr auto math = std::to_array<Builtin>({
  {"pi", "float literal", none, Literal{std::numbers::pi}, "3.14159..."},
  {"tau", "float literal", none, Literal{2 * std::numbers::pi}, "6.28318..."},
  {"e", "float literal", none, Literal{std::numbers::e}, "2.71828..."},
  {"inf", "float literal", none, Literal{std::numeric_limits<double>::infinity()}, "Infinity."},
  {"nan", "float literal", none, Literal{std::numeric_limits<double>::quiet_NaN()}, "Not a number."},
  {"floor", unary, floats, Intrinsic{"llvm.floor"}, "Rounds down."},
  {"ceil", unary, floats, Intrinsic{"llvm.ceil"}, "Rounds up."},
  {"trunc", unary, floats, Intrinsic{"llvm.trunc"}, "Rounds toward zero."},
  {"round", unary, floats, Intrinsic{"llvm.roundeven"}, "Rounds to the nearest integer, or to `digits` decimals. Ties go to even."},
  {"round", "(x: T, digits: index) -> T", floats, Library{"round_to_digits"}},
  {"fabs", unary, floats, Intrinsic{"llvm.fabs"}, "The absolute value."},
  {"copysign", binary, floats, Intrinsic{"llvm.copysign"}, "`x` with the sign of `y`."},
  {"fma", "(x: T, y: T, z: T) -> T", floats, Special::Fma, "`x * y + z`, rounded once."},
  {"fmod", binary, floats, Libdevice{"fmod"}, "The remainder with the sign of `x`."},
  {"remainder", binary, floats, Libdevice{"remainder"}, "The IEEE remainder."},
  {"modf", "(x: T) -> (T, T)", floats, Libdevice{"modf"}, "The fraction and the whole part."},
  {"frexp", "(x: T) -> (T, i32)", floats, Libdevice{"frexp"}, "The mantissa and the exponent."},
  {"ldexp", "(x: T, exponent: index) -> T", floats, Library{"scale_by_power_of_two"}, "`x * 2 ** exponent`."},
  {"nextafter", binary, wide_floats, Libdevice{"nextafter"}, "The next float after `x` toward `y`."},
  {"ulp", unary, wide_floats, Library{"last_place"}, "The value of the last bit of `x`."},
  {"isnan", predicate, floats, Library{"is_nan"}, "Whether it, or either part, is NaN."},
  {"isnan", predicate, complexes, Library{"complex_is_nan"}},
  {"isinf", predicate, floats, Library{"is_infinite"}, "Whether it, or either part, is infinite."},
  {"isinf", predicate, complexes, Library{"complex_is_infinite"}},
  {"isfinite", predicate, floats, Library{"is_finite"}, "Whether it is neither infinite nor NaN."},
  {"isfinite", predicate, complexes, Library{"complex_is_finite"}},
  {"isclose", "(x: T, y: T) -> bool", wide_floats | complexes, Library{"is_close_by_default"}, "As in Python. `rel_tol` defaults to 1e-9 and `abs_tol` to 0."},
  {"isclose", "(x: T, y: T, rel_tol: R, abs_tol: R) -> bool", wide_floats | complexes, Library{"is_close"}},
  {"sqrt", unary, floats, Special::Sqrt, "The square root."},
  {"sqrt", unary, complexes, Library{"complex_sqrt"}},
  {"rsqrt", unary, floats, Libdevice{"rsqrt"}, "`1 / sqrt(x)`."},
  {"cbrt", unary, floats, Libdevice{"cbrt"}, "The cube root."},
  {"hypot", binary, floats, Libdevice{"hypot"}, "The Euclidean length."},
  {"hypot", "(x: T, y: T, z: T) -> T", floats, Libdevice{"norm3d"}},
  {"pow", binary, floats, Libdevice{"pow", "fast_pow"}, "`x` to the power `y`."},
  {"exp", unary, floats, Libdevice{"exp", "fast_exp"}, "e to the power `x`."},
  {"exp", unary, complexes, Library{"complex_exp"}},
  {"exp2", unary, floats, Libdevice{"exp2"}, "2 to the power `x`."},
  {"expm1", unary, floats, Libdevice{"expm1"}, "`exp(x) - 1`, accurate near 0."},
  {"log", unary, floats, Libdevice{"log", "fast_log"}, "The natural logarithm, or that to `base`."},
  {"log", unary, complexes, Library{"complex_log"}},
  {"log", "(x: T, base: T) -> T", floats | complexes, Library{"log_to_base"}},
  {"log2", unary, floats, Libdevice{"log2", "fast_log2"}, "The logarithm to base 2."},
  {"log10", unary, floats, Libdevice{"log10", "fast_log10"}, "The logarithm to base 10."},
  {"log10", unary, complexes, Library{"complex_log10"}},
  {"log1p", unary, floats, Libdevice{"log1p"}, "`log(1 + x)`, accurate near 0."},
  {"sin", unary, floats, Libdevice{"sin", "fast_sin"}, "The sine."},
  {"sin", unary, complexes, Library{"complex_sin"}},
  {"cos", unary, floats, Libdevice{"cos", "fast_cos"}, "The cosine."},
  {"cos", unary, complexes, Library{"complex_cos"}},
  {"tan", unary, floats, Libdevice{"tan", "fast_tan"}, "The tangent."},
  {"tan", unary, complexes, Library{"complex_tan"}},
  {"asin", unary, floats, Libdevice{"asin"}, "The inverse sine."},
  {"asin", unary, complexes, Library{"complex_asin"}},
  {"acos", unary, floats, Libdevice{"acos"}, "The inverse cosine."},
  {"acos", unary, complexes, Library{"complex_acos"}},
  {"atan", unary, floats, Libdevice{"atan"}, "The inverse tangent."},
  {"atan", unary, complexes, Library{"complex_atan"}},
  {"atan2", "(y: T, x: T) -> T", floats, Libdevice{"atan2"}, "The angle of the point `(x, y)`."},
  {"sinh", unary, floats, Libdevice{"sinh"}, "The hyperbolic sine."},
  {"sinh", unary, complexes, Library{"complex_sinh"}},
  {"cosh", unary, floats, Libdevice{"cosh"}, "The hyperbolic cosine."},
  {"cosh", unary, complexes, Library{"complex_cosh"}},
  {"tanh", unary, floats, Special::Tanh, "The hyperbolic tangent."},
  {"tanh", unary, complexes, Library{"complex_tanh"}},
  {"asinh", unary, floats, Libdevice{"asinh"}, "The inverse hyperbolic sine."},
  {"asinh", unary, complexes, Library{"complex_asinh"}},
  {"acosh", unary, floats, Libdevice{"acosh"}, "The inverse hyperbolic cosine."},
  {"acosh", unary, complexes, Library{"complex_acosh"}},
  {"atanh", unary, floats, Libdevice{"atanh"}, "The inverse hyperbolic tangent."},
  {"atanh", unary, complexes, Library{"complex_atanh"}},
  {"degrees", unary, floats, Library{"to_degrees"}, "Radians to degrees."},
  {"radians", unary, floats, Library{"to_radians"}, "Degrees to radians."},
  {"erf", unary, floats, Libdevice{"erf"}, "The error function."},
  {"erfc", unary, floats, Libdevice{"erfc"}, "`1 - erf(x)`, accurate for large `x`."},
  {"erfinv", unary, floats, Libdevice{"erfinv"}, "The inverse of `erf`."},
  {"gamma", unary, floats, Libdevice{"tgamma"}, "The gamma function."},
  {"lgamma", unary, floats, Libdevice{"lgamma"}, "`log(abs(gamma(x)))`."},
  {"gcd", several, ints, Library{"greatest_common_divisor"}, "The greatest common divisor."},
  {"lcm", several, ints, Library{"least_common_multiple"}, "The least common multiple."},
  {"isqrt", unary, ints, Library{"integer_sqrt"}, "The square root, rounded down; 0 for a negative number."},
  {"factorial", unary, ints, Library{"integer_factorial"}, "`x!`; 1 for a negative number."},
  {"perm", "(n: T, k: T) -> T", ints, Library{"permutations"}, "The ordered choices of `k` from `n`."},
  {"comb", "(n: T, k: T) -> T", ints, Library{"combinations"}, "The unordered choices of `k` from `n`."},
  {"conj", unary, complexes, Library{"conjugate"}, "The complex conjugate."},
  {"phase", "(x: T) -> R", complexes, Library{"complex_phase"}, "The angle of a complex number."},
  {"polar", "(x: T) -> (R, R)", complexes, Library{"to_polar"}, "`(abs(x), phase(x))`."},
  {"rect", "(r: T, phi: T) -> c64", set_of(F32), Library{"from_polar32"}, "The complex number of length `r` and angle `phi`."},
  {"rect", "(r: T, phi: T) -> c128", set_of(F64), Library{"from_polar64"}},
});

constexpr auto bits = std::to_array<Builtin>({
  {"popc", unary, ints, Intrinsic{"llvm.ctpop"}, "The number of set bits."},
  {"brev", unary, ints, Intrinsic{"llvm.bitreverse"}, "The bits in reverse order."},
  {"clz", unary, ints, Special::LeadingZeros, "The number of leading zero bits."},
  {"ffs", "(x: T) -> u32", ints, Library{"first_set_bit"}, "The place of the lowest set bit, from 1; 0 when there is none."},
});

constexpr auto synchronisation = std::to_array<Builtin>({
  {"syncthreads", "()", none, Barrier{}, "Waits for every thread of the block that has not returned."},
  {"syncthreads_count", "(predicate: bool) -> i32", none, Barrier{"popc"}, "`syncthreads()`, counting the threads whose predicate holds."},
  {"syncthreads_and", "(predicate: bool) -> bool", none, Barrier{"and"}, "`syncthreads()`, telling whether all predicates hold."},
  {"syncthreads_or", "(predicate: bool) -> bool", none, Barrier{"or"}, "`syncthreads()`, telling whether any predicate holds."},
  {"grid_sync", "()", none, Special::GridSync, "Waits for the whole grid. Every thread must call it, and all blocks must fit on the GPU at once.", 60},
  {"threadfence", "()", none, Intrinsic{"llvm.nvvm.membar.gl"}, "Orders the thread's memory accesses as the device sees them."},
  {"threadfence_block", "()", none, Intrinsic{"llvm.nvvm.membar.cta"}, "Orders them as its block sees them."},
  {"threadfence_system", "()", none, Intrinsic{"llvm.nvvm.membar.sys"}, "Orders them as the host and other devices see them."},
  {"nanosleep", "(nanoseconds: int)", none, Intrinsic{"llvm.nvvm.nanosleep"}, "Suspends the thread for about that long.", 70},
});

constexpr auto warp = std::to_array<Builtin>({
  {"syncwarp", "()", none, Library{"sync_whole_warp"}, "Waits for the lanes of the mask, by default all, and orders their memory accesses."},
  {"syncwarp", "(mask: int)", none, Intrinsic{"llvm.nvvm.bar.warp.sync"}},
  {"shfl_sync", "(mask: int, value: T, lane: int) -> T", any_value | records_and_tuples, Shuffle{"idx"}, "The value of `lane`."},
  {"shfl_up_sync", "(mask: int, value: T, delta: int) -> T", any_value | records_and_tuples, Shuffle{"up"}, "The value of lane `laneid - delta`, or its own when there is none."},
  {"shfl_down_sync", "(mask: int, value: T, delta: int) -> T", any_value | records_and_tuples, Shuffle{"down"}, "The value of lane `laneid + delta`, or its own when there is none."},
  {"shfl_xor_sync", "(mask: int, value: T, lanes: int) -> T", any_value | records_and_tuples, Shuffle{"bfly"}, "The value of lane `laneid ^ lanes`."},
  {"all_sync", vote, none, Intrinsic{"llvm.nvvm.vote.all.sync"}, "Whether the predicate holds in every lane."},
  {"any_sync", vote, none, Intrinsic{"llvm.nvvm.vote.any.sync"}, "Whether it holds in any lane."},
  {"eq_sync", vote, none, Intrinsic{"llvm.nvvm.vote.uni.sync"}, "Whether it is the same in every lane."},
  {"ballot_sync", "(mask: int, predicate: bool) -> u32", none, Intrinsic{"llvm.nvvm.vote.ballot.sync"}, "The lanes in which it holds."},
  {"match_any_sync", "(mask: int, value: T) -> u32", set_of(I32, U32, F32), Intrinsic{"llvm.nvvm.match.any.sync.i32"}, "The lanes whose value has the same bits.", 70},
  {"match_any_sync", "(mask: int, value: T) -> u32", set_of(I64, U64, F64), Intrinsic{"llvm.nvvm.match.any.sync.i64"}, {}, 70},
  {"match_all_sync", "(mask: int, value: T) -> (u32, bool)", set_of(I32, U32, F32), Intrinsic{"llvm.nvvm.match.all.sync.i32p"}, "`(mask, true)` when all values have the same bits, else `(0, false)`.", 70},
  {"match_all_sync", "(mask: int, value: T) -> (u32, bool)", set_of(I64, U64, F64), Intrinsic{"llvm.nvvm.match.all.sync.i64p"}, {}, 70},
  {"activemask", "() -> u32", none, Intrinsic{"llvm.nvvm.activemask"}, "The lanes that run this call together."},
  {"lanemask_lt", "() -> u32", none, Intrinsic{"llvm.nvvm.read.ptx.sreg.lanemask.lt"}, "The lanes below this one."},
});

constexpr auto atomics = std::to_array<Builtin>({
  {"atomic_add", update, word_ints, Atomic{"add"}, "Adds. Like every update here, it returns the old value."},
  {"atomic_add", update, wide_floats, Atomic{"fadd"}},
  {"atomic_add", update, set_of(F16), Atomic{"fadd"}, {}, 70},
  {"atomic_sub", update, word_ints, Atomic{"sub"}, "Subtracts."},
  {"atomic_sub", update, wide_floats, Library{"atomic_subtract_float"}},
  {"atomic_min", update, set_of(I32, I64), Atomic{"min"}, "Stores `value` if it is less. Nothing changes when either is NaN."},
  {"atomic_min", update, set_of(U32, U64), Atomic{"umin"}},
  {"atomic_min", update, wide_floats, Library{"atomic_min_float"}},
  {"atomic_max", update, set_of(I32, I64), Atomic{"max"}, "Stores `value` if it is greater. Nothing changes when either is NaN."},
  {"atomic_max", update, set_of(U32, U64), Atomic{"umax"}},
  {"atomic_max", update, wide_floats, Library{"atomic_max_float"}},
  {"atomic_nanmin", update, set_of(I32, I64), Atomic{"min"}, "`atomic_min`, but a number replaces NaN."},
  {"atomic_nanmin", update, set_of(U32, U64), Atomic{"umin"}},
  {"atomic_nanmin", update, wide_floats, Library{"atomic_nanmin_float"}},
  {"atomic_nanmax", update, set_of(I32, I64), Atomic{"max"}, "`atomic_max`, but a number replaces NaN."},
  {"atomic_nanmax", update, set_of(U32, U64), Atomic{"umax"}},
  {"atomic_nanmax", update, wide_floats, Library{"atomic_nanmax_float"}},
  {"atomic_and", update, word_ints, Atomic{"and"}, "Bitwise and."},
  {"atomic_or", update, word_ints, Atomic{"or"}, "Bitwise or."},
  {"atomic_xor", update, word_ints, Atomic{"xor"}, "Bitwise exclusive or."},
  {"atomic_exch", update, words, Atomic{"xchg"}, "Stores `value`."},
  {"atomic_cas", "(element: atomic T, expected: T, value: T) -> T", words, Special::AtomicCas, "Stores `value` if the element has the bits of `expected`."},
  {"atomic_inc", update, set_of(U32), Atomic{"uinc_wrap"}, "Adds 1, or stores 0 when the element is at least `value`."},
  {"atomic_inc", update, set_of(U64), Library{"atomic_increment"}},
  {"atomic_dec", update, set_of(U32), Atomic{"udec_wrap"}, "Subtracts 1, or stores `value` when the element is 0 or greater than `value`."},
  {"atomic_dec", update, set_of(U64), Library{"atomic_decrement"}},
  {"atomic_load", "(element: atomic T) -> T", words, Special::AtomicLoad, "Reads an element that other threads may be changing."},
  {"atomic_store", "(element: atomic T, value: T)", words, Special::AtomicStore, "Writes an element that other threads may be using."},
});

constexpr auto memory = std::to_array<Builtin>({
  {"ldca", load, loadable, CachedLoad{"ca"}, "Loads, caching at all levels."},
  {"ldcg", load, loadable, CachedLoad{"cg"}, "Loads, caching in L2 only."},
  {"ldcs", load, loadable, CachedLoad{"cs"}, "Loads data that is read once."},
  {"ldlu", load, loadable, CachedLoad{"lu"}, "Loads data for the last time."},
  {"ldcv", load, loadable, CachedLoad{"cv"}, "Loads past the caches."},
  {"stwb", store, loadable, CachedStore{"wb"}, "Stores, writing back."},
  {"stcg", store, loadable, CachedStore{"cg"}, "Stores, caching in L2 only."},
  {"stcs", store, loadable, CachedStore{"cs"}, "Stores data that is not read again soon."},
  {"stwt", store, loadable, CachedStore{"wt"}, "Stores, writing through."},
  {"copy_async", "(to: shared T, from: global T)", words | vectors, Special::CopyAsync, "Starts a copy. Below sm_80, and for 2 bytes, it is an ordinary copy."},
  {"copy_async_commit", "()", none, Special::CopyAsyncCommit, "Makes one group of the copies that the thread started since the last call."},
  {"copy_async_wait", "(pending: count)", none, Special::CopyAsyncWait, "Waits until at most `pending` of the thread's groups are unfinished."},
});

constexpr auto tensor_cores = std::to_array<Builtin>({
  {"matrix_load_a", "(a: T[:, :], row: index, column: index) -> matrix_a_T", halves, Library{"load_left_matrix"}, "Loads the 16 × 16 tile that starts at `a[row, column]` as a left operand.", 75},
  {"matrix_load_b", "(b: T[:, :], row: index, column: index) -> matrix_b_T", halves, Library{"load_right_matrix"}, "Loads a tile as a right operand.", 75},
  {"matrix_load", "(c: T[:, :], row: index, column: index) -> matrix_f32", halves | set_of(F32), Library{"load_accumulator"}, "Loads a tile as an accumulator.", 75},
  {"matrix_mma", "(a: matrix_a_f16, b: matrix_b_f16, c: matrix_f32) -> matrix_f32", none, Library{"multiply_accumulate_f16"}, "`a @ b + c`.", 75},
  {"matrix_mma", "(a: matrix_a_bf16, b: matrix_b_bf16, c: matrix_f32) -> matrix_f32", none, Library{"multiply_accumulate_bf16"}, {}, 80},
  {"matrix_store", "(c: T[:, :], row: index, column: index, value: matrix_f32)", halves | set_of(F32), Library{"store_accumulator"}, "Stores an accumulator as the tile that starts at `c[row, column]`.", 75},
  {"_is_shared", "(element: place T) -> bool", halves, Intrinsic{"llvm.nvvm.isspacep.shared"}},
  {"_ldmatrix", "(row: place T) -> (u32, u32, u32, u32)", halves, Intrinsic{"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16"}},
  {"_ldmatrix_transposed", "(row: place T) -> (u32, u32, u32, u32)", halves, Intrinsic{"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16"}},
  {"_mma_k8_f16", "(a: u32x2, b: u32, c: f32x4) -> f32x4", none, Intrinsic{"llvm.nvvm.mma.m16n8k8.row.col.f32.f32"}},
  {"_mma_f16", "(a: matrix_a_f16, b: u32x2, c: f32x4) -> f32x4", none, Intrinsic{"llvm.nvvm.mma.m16n8k16.row.col.f32.f32"}},
  {"_mma_bf16", "(a: matrix_a_bf16, b: u32x2, c: f32x4) -> f32x4", none, Intrinsic{"llvm.nvvm.mma.m16n8k16.row.col.bf16"}},
});

constexpr auto random_numbers = std::to_array<Builtin>({
  {"xoroshiro128p_init", "(states: xoroshiro128p[:], index: index, seed: u64, subsequence: index)", none, Library{"seed_state"}, "Sets `states[index]` to entry `subsequence` of Numba's `create_xoroshiro128p_states(n, seed)`."},
  {"xoroshiro128p_next", "(states: xoroshiro128p[:], index: index) -> u64", none, Library{"next_bits"}, "The next 64 bits."},
  {"xoroshiro128p_jump", "(states: xoroshiro128p[:], index: index)", none, Library{"jump_ahead"}, "Skips 2⁶⁴ numbers."},
  {"xoroshiro128p_uniform_float32", "(states: xoroshiro128p[:], index: index) -> f32", none, Library{"uniform32"}, "Uniform in [0, 1]: the f64 result, rounded."},
  {"xoroshiro128p_uniform_float64", "(states: xoroshiro128p[:], index: index) -> f64", none, Library{"uniform64"}, "Uniform in [0, 1)."},
  {"xoroshiro128p_normal_float32", "(states: xoroshiro128p[:], index: index) -> f32", none, Library{"normal32"}, "Standard normal. It uses two numbers."},
  {"xoroshiro128p_normal_float64", "(states: xoroshiro128p[:], index: index) -> f64", none, Library{"normal64"}, "Standard normal. It uses two numbers."},
});
// clang-format on

}  // namespace

std::span<const BuiltinGroup> builtin_groups() {
  static const auto groups = std::to_array<BuiltinGroup>({
      {"Indices", indices},
      {"General", general},
      {"Mathematics", math},
      {"Bits", bits},
      {"Synchronisation", synchronisation},
      {"Warp operations", warp},
      {"Atomics", atomics},
      {"Cache hints and asynchronous copies", memory},
      {"Tensor cores", tensor_cores},
      {"Random numbers", random_numbers},
      {"libdevice", libdevice_builtins()},
  });
  return groups;
}

}  // namespace kirc::kir
