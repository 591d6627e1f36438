// The checks of generic code, and of what else is worked out at compile time.
#pragma once

#include "compiler/kir/checker_state.h"

namespace kirc::kir {

// instances.cpp

// A type, a constant or a function for each of Generic::parameters. One that is not yet known is empty.
using Bindings = std::vector<Meaning>;

Meaning declare_generic(Checker& checker, const syntax::Item& item, const syntax::Function& syntax);
// That of the generic's own text, with the names of its known parameters.
Context context_for(Checker& checker, const Generic& generic, const Bindings& bindings, Span use);
// Checks the signature only. Null after an error. A kernel is made anew, under `kernel_name`.
Function* instantiate(Checker& checker, const Generic& generic, const Bindings& bindings, Span use,
                      const syntax::Name* kernel_name = nullptr);
// Has the body checked, if the function is an instance that nothing has called so far.
void require_body(Checker& checker, const Function& function);
// A function that calls the builtin with these types. `result` is null when any will do. Null after an error.
Function* wrap_builtin(Checker& checker, std::span<const Builtin> overloads,
                       std::span<const TypeRef> parameters, TypeRef result, Span use);
// Counts one more copy of `text` against the limits, and reports the first that passes them.
bool may_copy(Checker& checker, Span text, Span use);
// False once any limit is passed. A signature can call generic functions, and so recur without making an
// instance.
bool may_go_deeper(Checker& checker, Span use);
// Adds the chain that led to `innermost` to the last error.
void note_instances(Reporter& reporter, const Instance* innermost);

// check_generic_calls.cpp

// `fold` or `fold[T, 4]`
struct GenericUse {
  const Generic* generic = nullptr;  // null when the expression names none
  std::span<const syntax::Subscript> arguments;
  Span span;
};

GenericUse find_generic(Checker& checker, const syntax::Expr& expr);
const Expr* call_generic(Checker& checker, const GenericUse& use, const syntax::Call& call, Span span,
                         TypeRef hint);
// For `peaks[f32]`, or `peaks(f32[:, :], f32[::1])` with the types of the arguments.
Meaning instantiate_kernel(Checker& checker, const syntax::Name& name, const syntax::Expr& written);
// With `first` as the first parameter, and any others inferred from `result`.
Function* instantiate_for(Checker& checker, const Generic& generic, TypeRef first, TypeRef result, Span use);

// check_compile_time.cpp

// The type that an expression spells, if it has the form of one.
std::optional<syntax::TypeExpr> as_type(const syntax::Expr& expr);
// Whether it has that form, and starts with the name of a type that no value hides.
bool is_type(Checker& checker, const syntax::Expr& expr);
// `T.Part` or `T.Bits`
TypeRef related_type(Checker& checker, TypeRef type, const syntax::Name& which);
// `T.itemsize`
const Expr* check_type_member(Checker& checker, const syntax::Member& member, Span span);
TypeRef check_alias(Checker& checker, const syntax::Alias& alias);
// These two return whether control can reach what follows.
bool check_static_assert(Checker& checker, const syntax::Assert& assertion);
// Writes the rounds out if the body needs the loop's variable as a constant.
bool check_unrolled_loop(Checker& checker, const syntax::Loop& loop, Span span, Block& out);

}  // namespace kirc::kir
