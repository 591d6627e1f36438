// Calls of functions, conversions and constructors.
#include <algorithm>

#include "compiler/kir/generics.h"

namespace kirc::kir {

// The name by which `callee` would be a builtin, or nothing when a declaration hides it.
std::string Checker::builtin_name(const syntax::Expr& callee) {
  if (const auto* member = callee.as<syntax::Member>()) {
    return builtin_name(*member->base) == "libdevice" ? cat("libdevice.", member->name.text) : "";
  }
  const auto* reference = callee.as<syntax::Reference>();
  if (reference == nullptr || context_.globals->contains(reference->name)) return "";
  const bool is_local = std::ranges::any_of(
      context_.scopes, [&](const auto& scope) { return scope.contains(reference->name); });
  return is_local ? "" : std::string(reference->name);
}

const Expr* Checker::check_call(const syntax::Call& call, Span span, TypeRef hint) {
  const syntax::Expr& callee = *call.callee;
  const std::string name = builtin_name(callee);
  if (const std::span<const Builtin> rows = visible_builtin(name); !rows.empty()) {
    return call_builtin(rows, call.arguments, span, hint);
  }
  if (const GenericUse use = find_generic(*this, callee); use.generic != nullptr)
    return call_generic(*this, use, call, span, hint);
  const auto* reference = callee.as<syntax::Reference>();
  if (const auto* member = callee.as<syntax::Member>(); member != nullptr && name.empty()) {
    if (is_type(*this, callee)) return construct(check_type_argument(callee), call.arguments, span);
    return check_method(*member, call.arguments, span);
  }
  const std::optional<Symbol> symbol =
      reference != nullptr ? lookup(reference->name, callee.span) : std::nullopt;
  if (auto* const* function = symbol ? std::get_if<Function*>(&symbol->meaning) : nullptr) {
    return call_function(**function, call, span);
  }
  if (const TypeRef type = reference != nullptr ? find_type(reference->name, callee.span) : nullptr) {
    return construct(type, call.arguments, span);
  }
  const Expr* value = name.empty() ? check(callee) : fail_unknown(name, callee.span);
  if (!value->is_error()) {
    error(callee.span, cat("cannot call ", value->type->name,
                           value->type->is(TypeKind::Array) ? "; index it with [...]" : ""));
  }
  for (const syntax::Expr* argument : call.arguments) {
    if (argument->as<syntax::String>() == nullptr) check(*argument);
  }
  return invalid(span);
}

bool Checker::can_call(const syntax::Call& call, std::string_view name, FunctionKind kind, size_t parameters,
                       Span declared, Span span) {
  if (kind == FunctionKind::Kernel) {
    error(call.callee->span,
          cat(quote(name), " is a kernel, which only the host can launch; declare it with 'fn'"));
    return false;
  }
  if (call.arguments.size() == parameters) return true;
  error(span, cat(quote(name), " takes ", counted(static_cast<int64_t>(parameters), "argument"), ", not ",
                  call.arguments.size()));
  reporter_.note(declared, "declared here");
  return false;
}

const Expr* Checker::call_function(Function& callee, const syntax::Call& call, Span span) {
  if (!can_call(call, callee.name, callee.kind, callee.parameters.size(), callee.span, span))
    return invalid(span);
  ExprList arguments;
  for (const Variable* parameter : callee.parameters)
    arguments.push_back(check_as(*call.arguments[arguments.size()], parameter->type));
  return make_call(callee, std::move(arguments), span);
}

const Expr* Checker::make_call(const Function& callee, ExprList arguments, Span span) {
  // A dead call needs no body, and that is what ends a recursion over constants.
  if (!context_.is_dead || callee.is_library) require_body(*this, callee);
  if (context_.function != nullptr) context_.function->callees.push_back(&callee);
  return make(callee.result, span, Call{&callee, std::move(arguments)});
}

const Expr* Checker::check_conversion(TypeRef type, const syntax::Expr& argument, Span span) {
  const TypeRef lane = type->lane();
  // The type is no context for what is converted: u8((1 << n) % 7) computes in i64. Only u64 holds more.
  const Expr* value = check(argument, lane->scalar == Scalar::U64 ? lane : nullptr);
  const TypeRef from = value->type;
  if (value->is_error()) return value;
  if (from->is(TypeKind::Vector) && type->is(TypeKind::Vector) &&
      from->members.size() == type->members.size()) {
    return make(type, span, Convert{value});
  }
  if (!from->is_scalar() && !from->is_literal())
    return fail(span, cat("cannot convert ", from->name, " to ", type->name));
  if (from->is_complex() && !lane->is_complex() && !lane->is(TypeKind::Bool)) {
    return fail(
        span, cat("cannot convert ", from->name, " to ", type->name, "; take its .real, .imag or abs(...)"));
  }
  const Expr* converted = value->as<Constant>() != nullptr ? make(lane, span, convert(value, lane)->node)
                                                           : make(lane, span, Convert{value});
  return lane == type ? converted : fill_lanes(converted, type, span);
}

const Expr* Checker::construct(TypeRef type, SyntaxList arguments, Span span) {
  if (type->is(TypeKind::Error)) return invalid(span);
  if (!type->is_storable())
    return fail(span, cat("a call makes a number, a vector or a record, not ", type->name));
  const bool is_record = type->is(TypeKind::Record);
  if (is_record && std::ranges::any_of(arguments, &syntax::Expr::as<syntax::Named>))
    return construct_by_name(type, arguments, span);
  if (arguments.size() == 1 && !is_record) return check_conversion(type, *arguments[0], span);
  if (arguments.empty() || arguments.size() != type->members.size()) {
    const std::string count = counted(std::max<int64_t>(std::ssize(type->members), 1), "argument");
    return fail(span, cat(type->name, "(...) takes ", is_record || type->members.empty() ? "" : "1 or ",
                          count, ", not ", arguments.size()));
  }
  Aggregate node;
  for (const TypeMember& member : type->members) {
    if (member.type->is(TypeKind::Array)) {
      return fail(span, cat("the field ", quote(member.name), " is an array; give the others by name, as in ",
                            type->name, "(field=...), and it starts as zeros"));
    }
    const syntax::Expr& argument = *arguments[node.members.size()];
    node.members.push_back(is_record ? check_as(argument, member.type)
                                     : check_conversion(member.type, argument, argument.span));
  }
  if (std::ranges::any_of(node.members, &Expr::is_error)) return invalid(span);
  if (type->is_complex() && std::ranges::all_of(node.members, is_constant)) {
    const auto part = [&](size_t at) {
      return std::get<double>(std::get<Constant>(node.members[at]->node).value);
    };
    return make(type, span, Constant{Complex(part(0), part(1))});
  }
  return make(type, span, std::move(node));
}

}  // namespace kirc::kir
