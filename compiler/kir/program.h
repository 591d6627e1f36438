// The typed tree that the checker builds and the lowering reads.
//
// In a program without errors: no expression has a literal type, the operands of an operator have one type
// (but for a shift's count), every conversion is explicit, and a function that gives a value ends in
// `return`.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "compiler/kir/constants.h"
#include "compiler/kir/syntax.h"
#include "compiler/options/arithmetic.h"

namespace kirc::kir {

struct Builtin;
struct Expr;
struct Function;
struct Stmt;
using Block = std::vector<Stmt>;
using syntax::FunctionKind;

enum class VariableKind : uint8_t {
  Let,
  Var,
  Parameter,
  Counter,
  Shared,
  DynamicShared,
  Local,
  ConstantArray
};

struct Variable {
  std::string_view name;
  TypeRef type;
  VariableKind kind;
  Span span;
  const Function* owner = nullptr;
  bool is_restrict = false;
  int64_t least_alignment = 1;   // of a shared or local array
  const Expr* value = nullptr;   // of a `let`
  std::vector<Number> elements;  // of a constant array, in C order
};

// A plain index is held in `start`. A slice's bounds may be null.
struct Subscript {
  bool is_slice = false;
  const Expr* start = nullptr;
  const Expr* stop = nullptr;
  const Expr* step = nullptr;
};

struct Constant {
  Number value;
};
struct Zero {};
struct Read {
  const Variable* variable;
};
struct Unary {
  UnaryOp op;
  const Expr* operand;
};
struct Binary {
  BinaryOp op;
  const Expr* left;
  const Expr* right;
};
struct Conditional {
  const Expr* condition;
  const Expr* then;
  const Expr* otherwise;
};
// Evaluates `value` once, for `body` to read.
struct Bind {
  const Variable* variable;
  const Expr* value;
  const Expr* body;
};
// Between numbers, lane by lane between vectors, or to an array type that says less.
struct Convert {
  const Expr* operand;
};
// Also from an address to the array of all memory that starts there.
struct BitCast {
  const Expr* operand;
};
// Builds a tuple, complex number, vector or record from its members.
struct Aggregate {
  std::vector<const Expr*> members;
};
struct Extract {
  const Expr* base;
  int index;
};
// A member, chosen at run time, of a vector or of a tuple whose members have one type.
struct Select {
  const Expr* base;
  const Expr* index;
};
// An element, or a view when fewer indices than axes are given or some are slices.
struct Index {
  const Expr* array;
  std::vector<Subscript> subscripts;
};

enum class ArrayOp : uint8_t { Shape, Strides, Size, Transpose, Reinterpret, Reshape, Component };
struct ArrayQuery {
  ArrayOp op;
  const Expr* array;
  std::vector<const Expr*> extents;  // for Reshape; a null one takes what the others leave
  int64_t offset = 0;                // for Component: where the part lies in each element
};
// A place in memory, as an array of one element.
struct ElementView {
  const Expr* place;
};
struct Call {
  const Function* callee;
  std::vector<const Expr*> arguments;
};
struct BuiltinCall {
  const Builtin* builtin;
  TypeRef generic;
  std::vector<const Expr*> arguments;
};
struct Print {
  std::vector<std::variant<std::string, const Expr*>> parts;
};
struct InlinePtx {
  std::string text;
  std::vector<const Expr*> operands;
};  // operands are $0, $1... in the text

struct Expr {
  TypeRef type;
  Span span;
  std::variant<Constant, Zero, Read, Unary, Binary, Conditional, Bind, Convert, BitCast, Aggregate, Extract,
               Select, Index, ArrayQuery, ElementView, Call, BuiltinCall, Print, InlinePtx>
      node;

  template <class Node>
  const Node* as() const {
    return std::get_if<Node>(&node);
  }
  bool is_error() const { return type->is(TypeKind::Error); }

  std::optional<Integer> integer() const {
    const auto* constant = as<Constant>();
    if (constant == nullptr || !type->is_integer()) return std::nullopt;
    return std::get<Integer>(constant->value);
  }
};

struct Range {
  const Variable* counter;
  const Expr* start;
  const Expr* stop;
  const Expr* step;
};

constexpr int unroll_as_wanted = 0;
constexpr int unroll_fully = -1;

struct Declare {
  const Variable* variable;
  const Expr* value;
};  // a shared array has no value, and a local one none or Zero
// With `old`, the place is found first, and `value` reads what it held from that variable.
struct Assign {
  const Expr* place;
  const Expr* value;
  const Variable* old = nullptr;
};
struct Arm {
  const Expr* condition;
  Block body;
};  // `else` has no condition
struct If {
  std::vector<Arm> arms;
};
struct Loop {
  std::variant<const Expr*, Range> control;  // the condition of a while loop
  Block body;
  int unroll = unroll_as_wanted;
};
struct Jump {
  bool is_break;
  int loop_depth;
};  // 0 is the function's outermost loop
struct Return {
  const Expr* value;
};
struct Assert {
  const Expr* condition;
  std::string message;
};
struct Evaluate {
  const Expr* expr;
};

struct Stmt {
  Span span;
  std::variant<Declare, Assign, If, Loop, Jump, Return, Assert, Evaluate> node;
};

struct Attributes {
  std::optional<Dim3> block;
  int64_t max_threads = 0;  // 0 in these three: not given
  int64_t min_blocks = 0;
  int64_t max_registers = 0;
  bool fastmath = false;
  bool noinline = false;
  std::vector<std::pair<std::string, Span>> assumptions;  // each as text, with its constants worked out
};

struct Function {
  std::string_view name;
  FunctionKind kind;
  Span span;
  std::vector<const Variable*> parameters;
  TypeRef result = nullptr;
  Attributes attributes;
  Block body;
  bool is_library = false;  // part of a builtin; all its spans are those of its first use

  std::vector<const Function*> callees;
  std::vector<const Variable*> memory;  // the shared, local and constant arrays that it names
  bool calls_grid_sync = false;
};

struct Program {
  Arithmetic arithmetic;  // what its source asks for
  TypeTable types;
  std::deque<Function> functions;
  std::deque<Variable> variables;
  std::deque<Expr> expressions;
};

// A Constant, or an Aggregate of constants.
bool is_constant(const Expr* expr);

bool is_always(const Expr* condition, bool value);

// The variable, array element or other value that `expr` is a member of, or `expr` itself.
const Expr* whole_of(const Expr* expr);

// Whether it is an array element or a record passed by address, or a member of one.
bool is_in_memory(const Expr* expr);

// Whether it is in memory or a `var`, and aligned, so that its address may be given to another module.
bool is_writable_in_place(const Expr* expr);

// Whether the type is, or a tuple holds, an array with fixed extents.
bool holds_fixed_array(TypeRef type);

// The alignment of a place: that of its type, or less inside a packed record.
int64_t known_alignment(const Expr* place);

// Whether it is a record that the caller passes as a pointer, so that its fields can be written.
bool is_passed_by_address(const Variable& variable);

// `root` first, then every function that it can come to call.
std::vector<const Function*> reachable_from(const Function& root);

std::vector<KernelInfo> kernels_of(const Program& program);

}  // namespace kirc::kir
