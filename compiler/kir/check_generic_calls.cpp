// Finding the types, constants and functions that one use of a generic function stands for.
#include <functional>

#include "compiler/kir/generics.h"

namespace kirc::kir {
namespace {

struct Inference {
  Checker& checker;
  const Generic& generic;
  Span use;
  Bindings bindings = Bindings(generic.parameters.size());
  // For each parameter: the type that only literals suggest, and the function that is passed.
  std::vector<TypeRef> suggested = std::vector<TypeRef>(generic.parameters.size());
  std::vector<const syntax::Expr*> functions = std::vector<const syntax::Expr*>(generic.parameters.size());
  std::string misfit;  // about the first argument that has not the form of its parameter
  int64_t errors_before = checker.errors_found();
  bool met_old_error = false;

  bool failed() const { return met_old_error || checker.errors_found() > errors_before; }
  bool is_bound(size_t at) const { return !std::holds_alternative<std::monostate>(bindings[at]); }
  std::string name() const { return quote(generic.item->name.text); }
};

// The place of the type or constant parameter of this name, if it is still unknown.
std::optional<size_t> find_unbound(const Inference& state, std::string_view name) {
  for (size_t at = 0; at < state.generic.syntax->generics.size(); ++at) {
    if (state.generic.parameters[at].name.text == name && !state.is_bound(at)) return at;
  }
  return std::nullopt;
}

std::optional<size_t> find_unbound(const Inference& state, const syntax::Axis& axis) {
  const auto* name = axis.extent != nullptr ? axis.extent->as<syntax::Reference>() : nullptr;
  return name != nullptr ? find_unbound(state, name->name) : std::nullopt;
}

// The first unknown parameter that the type names.
std::optional<size_t> first_unbound(const Inference& state, const syntax::TypeExpr& type) {
  std::optional<size_t> found = find_unbound(state, type.name.text);
  for (const syntax::TypeExpr& member : type.members) found = found ? found : first_unbound(state, member);
  if (!type.axes) return found;
  for (const syntax::Axis& axis : *type.axes) found = found ? found : find_unbound(state, axis);
  return found;
}

void fail_to_infer(Inference& state, size_t at) {
  const std::string_view name = state.generic.parameters[at].name.text;
  state.checker.error(state.use, cat("cannot infer ", quote(name), " for ", state.name(),
                                     state.misfit.empty() ? cat("; give it in brackets, as in ",
                                                                state.generic.item->name.text, "[...]")
                                                          : state.misfit));
  state.checker.reporter().note(state.generic.parameters[at].name.span, "declared here");
}

// A type from the generic's own text.
TypeRef evaluate(Inference& state, const syntax::TypeExpr& type) {
  Checker& checker = state.checker;
  if (const std::optional<size_t> unknown = first_unbound(state, type)) {
    fail_to_infer(state, *unknown);
    return checker.types().of(TypeKind::Error);
  }
  const TypeRef found = checker.within(context_for(checker, state.generic, state.bindings, state.use),
                                       [&] { return checker.check_type(type); });
  state.met_old_error |= found->is(TypeKind::Error);
  return found;
}

// Null after an error.
TypeRef type_of_constant(Inference& state, size_t at) {
  const syntax::TypeExpr& written = *state.generic.parameters[at].type;
  const TypeRef type = evaluate(state, written);
  if (type->is_scalar() && !type->is_complex()) return type;
  if (!type->is(TypeKind::Error))
    state.checker.error(written.span,
                        cat("a constant parameter is an integer, a float or a bool, not ", type->name));
  return nullptr;
}

void bind_constant(Inference& state, size_t at, const Expr* value) {
  state.met_old_error |= value->is_error();
  if (value->as<Constant>() != nullptr) {
    state.bindings[at] = value;
  } else if (!value->is_error()) {
    state.checker.error(value->span, cat(quote(state.generic.parameters[at].name.text), " of ", state.name(),
                                         " must be known at compile time"));
  }
}

bool holds_literal(TypeRef type) {
  return type->is_literal() ||
         (type->is(TypeKind::Tuple) && std::ranges::any_of(type->members, holds_literal, &TypeMember::type));
}

// Gives literals the types that they take where `hint`, which may be null, is wanted.
TypeRef settled(Checker& checker, TypeRef type, TypeRef hint) {
  if (type->is_literal()) return checker.default_type(type->kind, hint);
  if (!type->is(TypeKind::Tuple)) return type;
  const bool is_hinted =
      hint != nullptr && hint->is(TypeKind::Tuple) && hint->members.size() == type->members.size();
  std::vector<TypeRef> members;
  members.reserve(type->members.size());
  for (const TypeMember& member : type->members)
    members.push_back(
        settled(checker, member.type, is_hinted ? hint->members[members.size()].type : nullptr));
  return checker.types().tuple(members);
}

void infer_extents(Inference& state, const std::vector<syntax::Axis>& axes,
                   const std::vector<int64_t>& extents) {
  Checker& checker = state.checker;
  for (size_t axis = 0; axis < axes.size() && axes.size() == extents.size(); ++axis) {
    const std::optional<size_t> at = find_unbound(state, axes[axis]);
    const syntax::TypeExpr* written = at ? state.generic.parameters[*at].type : nullptr;
    if (!at || written == nullptr || written->is_function) continue;
    const Expr* extent =
        checker.make(checker.types().of(TypeKind::IntLiteral), state.use, Constant{Integer{extents[axis]}});
    if (const TypeRef type = type_of_constant(state, *at))
      bind_constant(state, *at, checker.coerce(extent, type));
  }
}

// Binds what `type` tells about the unknown names in `pattern`. The first to tell wins, and a later argument
// that disagrees is refused as in any call.
void infer(Inference& state, const syntax::TypeExpr& pattern, TypeRef type) {
  state.met_old_error |= type->is(TypeKind::Error);
  if (type->is(TypeKind::Error) || type->is(TypeKind::Void)) return;
  if (pattern.name.text.empty()) {
    if (!type->is(TypeKind::Tuple) || type->members.size() != pattern.members.size()) return;
    for (size_t at = 0; at < pattern.members.size(); ++at)
      infer(state, pattern.members[at], type->members[at].type);
    return;
  }
  if (pattern.axes && !type->is(TypeKind::Array)) return;
  const std::optional<size_t> at = find_unbound(state, pattern.name.text);
  if (at && state.generic.parameters[*at].type == nullptr && pattern.related.text.empty()) {
    TypeRef& suggested = state.suggested[*at];
    if (!holds_literal(type)) {
      state.bindings[*at] = pattern.axes ? type->element : type;
    } else if (suggested == nullptr || (type->is_literal() && type->kind > suggested->kind)) {
      suggested = type;
    }
  }
  if (pattern.axes) infer_extents(state, *pattern.axes, type->array.extents);
}

void infer_from_argument(Inference& state, const syntax::Field& parameter, TypeRef type) {
  infer(state, parameter.type, type);
  const std::optional<size_t> unknown = first_unbound(state, parameter.type);
  if (!unknown || state.suggested[*unknown] != nullptr || !state.misfit.empty()) return;
  state.misfit = cat(": its parameter ", quote(parameter.name.text), " is ",
                     state.checker.sources().text(parameter.type.span), ", and the argument is ", type->name);
}

void bind_written(Inference& state, std::span<const syntax::Subscript> arguments) {
  Checker& checker = state.checker;
  const int64_t most = std::ssize(state.generic.syntax->generics);
  if (std::ssize(arguments) > most) {
    checker.error(state.use, cat(state.name(), " takes ", counted(most, "argument"), " in brackets, not ",
                                 arguments.size()));
    return checker.reporter().note(state.generic.item->name.span, "declared here");
  }
  for (size_t at = 0; at < arguments.size() && !state.failed(); ++at) {
    const syntax::TypeExpr* written = state.generic.parameters[at].type;
    if (arguments[at].is_slice) {
      checker.error(arguments[at].span, "expected a type, a constant or a function, found a slice");
    } else if (written == nullptr) {
      const TypeRef type = checker.check_type_argument(*arguments[at].start);
      state.met_old_error |= type->is(TypeKind::Error);
      state.bindings[at] = type;
    } else if (written->is_function) {
      state.functions[at] = arguments[at].start;
    } else if (const TypeRef type = type_of_constant(state, at)) {
      const bool outer = std::exchange(checker.context().in_constant, true);
      bind_constant(state, at, checker.check_as(*arguments[at].start, type));
      checker.context().in_constant = outer;
    }
  }
}

Function* plain_function(Checker& checker, const syntax::Expr& expr) {
  const auto* name = expr.as<syntax::Reference>();
  const std::optional<Symbol> symbol = name != nullptr ? checker.lookup(name->name, expr.span) : std::nullopt;
  Function* const* function = symbol ? std::get_if<Function*>(&symbol->meaning) : nullptr;
  return function != nullptr ? *function : nullptr;
}

Function* finish(Inference& state, TypeRef hint, const syntax::Name* kernel_name = nullptr);

Function* instantiate_passed(Checker& checker, const GenericUse& use, std::span<const TypeRef> parameters,
                             TypeRef result) {
  Inference state{checker, *use.generic, use.span};
  const syntax::Function& passed = *use.generic->syntax;
  if (passed.kind == FunctionKind::Kernel || passed.generics.size() < use.generic->parameters.size()) {
    checker.error(use.span,
                  cat(state.name(), " cannot be passed, since it is a kernel or takes a function itself"));
    return nullptr;
  }
  bind_written(state, use.arguments);
  for (size_t at = 0; at < std::min(parameters.size(), passed.parameters.size()); ++at)
    infer_from_argument(state, passed.parameters[at], parameters[at]);
  return finish(state, result);
}

// `result` is null when it is not yet known. Null after an error.
Function* find_passed(Inference& state, const syntax::Expr& passed, std::span<const TypeRef> parameters,
                      TypeRef result) {
  Checker& checker = state.checker;
  if (Function* function = plain_function(checker, passed)) return function;
  if (const GenericUse use = find_generic(checker, passed); use.generic != nullptr)
    return instantiate_passed(checker, use, parameters, result);
  if (const std::span<const Builtin> rows = checker.visible_builtin(checker.builtin_name(passed));
      !rows.empty())
    return wrap_builtin(checker, rows, parameters, result, passed.span);
  if (const Expr* value = checker.check(passed); !value->is_error())
    checker.error(passed.span, cat("expected the name of a function, found ", value->type->name));
  return nullptr;
}

std::string function_type(const auto& parameters, TypeRef result, auto type_of) {
  return cat("fn(", join(parameters, ", ", [&](const auto* one) { return type_of(one)->name; }), ')',
             result->is(TypeKind::Void) ? "" : " -> " + result->name);
}

void bind_function(Inference& state, size_t at) {
  Checker& checker = state.checker;
  const syntax::TypeExpr& pattern = *state.generic.parameters[at].type;
  const syntax::Expr& passed = *state.functions[at];
  std::vector<TypeRef> parameters;
  for (const syntax::TypeExpr& member : pattern.members) {
    if (!state.failed()) parameters.push_back(evaluate(state, member));
  }
  const auto wanted_result = [&] {
    return pattern.result.empty() ? checker.types().of(TypeKind::Void) : evaluate(state, pattern.result[0]);
  };
  const bool infers_result = !pattern.result.empty() && first_unbound(state, pattern.result[0]);
  TypeRef result = infers_result || state.failed() ? nullptr : wanted_result();
  Function* function = state.failed() ? nullptr : find_passed(state, passed, parameters, result);
  state.met_old_error |= function == nullptr || function->result->is(TypeKind::Error);
  if (function == nullptr || state.failed()) return;
  if (result == nullptr) {
    infer(state, pattern.result[0], function->result);
    result = wanted_result();
  }
  const auto fits = [](TypeRef given, const Variable* taken) {
    return given == taken->type || can_view_as(given, taken->type) || taken->type->is(TypeKind::Error);
  };
  if (function->kind == FunctionKind::Kernel) {
    checker.error(passed.span, cat(quote(function->name), " is a kernel, which only the host can launch"));
  } else if (function->result == result && std::ranges::equal(parameters, function->parameters, fits)) {
    state.bindings[at] = function;
  } else if (!state.failed()) {
    checker.error(
        passed.span,
        cat("expected ", function_type(parameters, result, std::identity()), ", and ", quote(function->name),
            " is ", function_type(function->parameters, function->result, std::mem_fn(&Variable::type))));
  }
}

// Typed arguments have had their say. Next come passed functions that are not generic, then literals, then
// the other passed functions, and last the context.
Function* finish(Inference& state, TypeRef hint, const syntax::Name* kernel_name) {
  const size_t count = state.bindings.size();
  for (size_t at = 0; at < count; ++at) {
    const Function* function =
        state.functions[at] != nullptr ? plain_function(state.checker, *state.functions[at]) : nullptr;
    if (function == nullptr) continue;
    const syntax::TypeExpr& pattern = *state.generic.parameters[at].type;
    for (size_t place = 0; place < std::min(pattern.members.size(), function->parameters.size()); ++place)
      infer(state, pattern.members[place], function->parameters[place]->type);
    if (!pattern.result.empty()) infer(state, pattern.result[0], function->result);
  }
  const std::optional<syntax::TypeExpr>& result = state.generic.syntax->result;
  for (size_t at = 0; at < count; ++at) {
    if (state.is_bound(at) || state.suggested[at] == nullptr) continue;
    const bool is_result = result && !result->axes && result->related.text.empty() &&
                           result->name.text == state.generic.parameters[at].name.text;
    state.bindings[at] = settled(state.checker, state.suggested[at], is_result ? hint : nullptr);
  }
  for (size_t at = 0; at < count && !state.failed(); ++at) {
    if (state.functions[at] != nullptr) bind_function(state, at);
  }
  if (result && hint != nullptr && !hint->is(TypeKind::Error)) infer(state, *result, hint);
  for (size_t at = 0; at < count && !state.failed(); ++at) {
    if (!state.is_bound(at)) fail_to_infer(state, at);
  }
  return state.failed() ? nullptr
                        : instantiate(state.checker, state.generic, state.bindings, state.use, kernel_name);
}

}  // namespace

GenericUse find_generic(Checker& checker, const syntax::Expr& expr) {
  const auto* index = expr.as<syntax::Index>();
  const auto* name = (index != nullptr ? *index->base : expr).as<syntax::Reference>();
  const std::optional<Symbol> symbol = name != nullptr ? checker.lookup(name->name, expr.span) : std::nullopt;
  const Generic* const* generic = symbol ? std::get_if<const Generic*>(&symbol->meaning) : nullptr;
  if (generic == nullptr) return {};
  return {*generic, index != nullptr ? std::span(index->subscripts) : std::span<const syntax::Subscript>(),
          expr.span};
}

const Expr* call_generic(Checker& checker, const GenericUse& use, const syntax::Call& call, Span span,
                         TypeRef hint) {
  const syntax::Name& name = use.generic->item->name;
  const syntax::Function& callee = *use.generic->syntax;
  if (!may_go_deeper(checker, span) ||
      !checker.can_call(call, name.text, callee.kind, callee.parameters.size(), name.span, span))
    return checker.invalid(span);
  Inference state{checker, *use.generic, use.span};
  bind_written(state, use.arguments);

  // An argument that tells nothing is checked later, when it can be told its type.
  std::vector<const syntax::Expr*> values;
  ExprList checked;
  size_t next_function = callee.generics.size();
  for (size_t at = 0; at < call.arguments.size() && !state.failed(); ++at) {
    const syntax::Field& parameter = callee.parameters[at];
    const syntax::Expr& argument = *call.arguments[at];
    if (parameter.type.is_function) {
      state.functions[next_function++] = &argument;
      continue;
    }
    values.push_back(&argument);
    checked.push_back(nullptr);
    if (!first_unbound(state, parameter.type)) continue;
    const std::optional<TypeKind> literal = checker.literal_kind(argument);
    if (!literal) checked.back() = checker.check(argument);
    infer_from_argument(state, parameter, literal ? checker.types().of(*literal) : checked.back()->type);
  }
  const Function* instance = state.failed() ? nullptr : finish(state, hint);
  if (instance == nullptr) return checker.invalid(span);
  for (size_t at = 0; at < checked.size(); ++at) {
    const TypeRef type = instance->parameters[at]->type;
    checked[at] =
        checked[at] != nullptr ? checker.coerce(checked[at], type) : checker.check_as(*values[at], type);
  }
  return checker.make_call(*instance, std::move(checked), span);
}

Meaning instantiate_kernel(Checker& checker, const syntax::Name& name, const syntax::Expr& written) {
  const auto* call = written.as<syntax::Call>();
  const GenericUse use = find_generic(checker, call != nullptr ? *call->callee : written);
  if (use.generic == nullptr || use.generic->syntax->kind != FunctionKind::Kernel) {
    checker.error(written.span, "expected a generic kernel and its arguments, as in peaks[f32]");
    return {};
  }
  Inference state{checker, *use.generic, use.span};
  bind_written(state, use.arguments);
  const std::vector<syntax::Field>& parameters = use.generic->syntax->parameters;
  if (call != nullptr && call->arguments.size() != parameters.size()) {
    checker.error(written.span, cat(state.name(), " takes ", counted(std::ssize(parameters), "argument"),
                                    ", not ", call->arguments.size()));
  }
  for (size_t at = 0; call != nullptr && at < parameters.size() && !state.failed(); ++at) {
    if (!first_unbound(state, parameters[at].type)) continue;
    const syntax::Expr& argument = *call->arguments[at];
    infer_from_argument(
        state, parameters[at],
        is_type(checker, argument) ? checker.check_type_argument(argument) : checker.check(argument)->type);
  }
  Function* kernel = state.failed() ? nullptr : finish(state, nullptr, &name);
  return kernel != nullptr ? Meaning(kernel) : Meaning();
}

Function* instantiate_for(Checker& checker, const Generic& generic, TypeRef first, TypeRef result, Span use) {
  Inference state{checker, generic, use};
  state.bindings[0] = first;
  return finish(state, result);
}

}  // namespace kirc::kir
