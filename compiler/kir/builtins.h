// The table of builtins. The checker, the lowering and the reference page all read the same row.
#pragma once

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/kir/types.h"

namespace kirc::kir {

// The types that a row's T may be: a bit for each Scalar, two for vectors, and one for records and tuples.
using TypeSet = uint32_t;

template <class... Scalars>
constexpr TypeSet set_of(Scalars... scalars) {
  return ((TypeSet{1} << static_cast<int>(scalars)) | ...);
}
constexpr TypeSet vectors = TypeSet{1} << scalar_count;  // those that move in one access
constexpr TypeSet loose_vectors = vectors << 1;
constexpr TypeSet records_and_tuples = vectors << 2;

bool contains(TypeSet set, TypeRef type);
// "integers, f32 or f64"
std::string describe(TypeSet set);

// How a builtin becomes code.
namespace recipe {

// `__nv_STEM` for f64, and `__nv_STEMf` for f32 and the 16-bit floats.
struct Libdevice {
  std::string_view stem;
  std::string_view fast_stem;  // replaces it for f32 under fastmath
};
// `__nv_NAME` for the row `libdevice.NAME`. Results after the first come back through pointers.
struct LibdeviceExact {};
// An LLVM intrinsic, with the arguments in order. Arithmetic on 16-bit floats goes through f32.
struct Intrinsic {
  std::string_view name;
};
// A function in compiler/kir/library, instantiated for T.
struct Library {
  std::string_view function;
};
// A value that is read, not called.
struct Register {
  std::string_view name;
};
struct Literal {
  double value;
};
struct Atomic {
  std::string_view operation;
};  // as LLVM's atomicrmw names it
struct Shuffle {
  std::string_view mode;
};  // as PTX names it
struct CachedLoad {
  std::string_view hint;
};
struct CachedStore {
  std::string_view hint;
};
struct Barrier {
  std::string_view reduction;
};

// Each of these has its own lowering.
enum class Special : uint8_t {
  Address,
  AtomicCas,
  AtomicLoad,
  AtomicStore,
  CopyAsync,
  CopyAsyncCommit,
  CopyAsyncWait,
  Fma,
  GridSync,
  LeadingZeros,
  Sqrt,
  Tanh,
};
// The checker turns each of these into other nodes.
enum class Form : uint8_t { All, Any, ArrayAt, Cross, Dot, Len, Print, Range, ViewOf };

}  // namespace recipe

using Recipe =
    std::variant<recipe::Libdevice, recipe::LibdeviceExact, recipe::Intrinsic, recipe::Library,
                 recipe::Register, recipe::Literal, recipe::Atomic, recipe::Shuffle, recipe::CachedLoad,
                 recipe::CachedStore, recipe::Barrier, recipe::Special, recipe::Form>;

// A signature is `(name: type, ...) -> type`, or for a value just its type. Besides KIR's types:
//   T, R      the generic type, and the type of its parts when it is complex
//   int       any integer, taken as 32 bits;  index: as i64;  count: a constant
//   KIND T    an element in memory, where KIND is place (anywhere), atomic (global or shared), global or
//   shared
//   ...       more arguments like the last
// Rows with one name are overloads. A name that starts with `_` is for the library alone.
struct Builtin {
  std::string_view name;
  std::string_view signature;
  TypeSet generic;
  Recipe recipe;
  std::string_view doc;
  int min_sm = 0;
};

struct BuiltinGroup {
  std::string_view title;
  std::span<const Builtin> rows;
};

std::span<const BuiltinGroup> builtin_groups();
std::span<const Builtin> libdevice_builtins();

// The overloads of `name`; none when it is no builtin.
std::span<const Builtin> find_builtin(std::string_view name);

struct SignatureParameter {
  std::string_view name;
  std::string_view place;  // the KIND of an element, else empty
  std::string_view type;
};

struct Signature {
  bool is_value = false;
  bool is_variadic = false;
  std::vector<SignatureParameter> parameters;
  std::vector<std::string_view> results;  // several make a tuple
};

Signature parse_signature(std::string_view text);

}  // namespace kirc::kir
