// Written types, and making a value fit one.
#include <ranges>

#include "compiler/kir/generics.h"

namespace kirc::kir {
namespace {

constexpr int64_t max_fixed_array_bytes = int64_t{1} << 30;
constexpr size_t max_tuple_values = 4096;

size_t count_values(TypeRef type) {
  if (!type->is(TypeKind::Tuple)) return 1;
  size_t count = 1;
  for (const TypeMember& member : type->members) count += count_values(member.type);
  return count;
}

bool can_adopt(TypeRef literal, TypeRef type) {
  return type->is_complex() || (type->is_float() && !literal->is_complex()) ||
         (type->is_integer() && literal->is_integer());
}

}  // namespace

TypeRef Checker::find_type(std::string_view name, Span use) {
  // Programs had records of these names before KIR had such vectors.
  const TypeRef builtin = types_.named(name);
  if (builtin != nullptr && !builtin->is_loose_vector()) return builtin;
  for (const auto& scope : std::views::reverse(context_.scopes)) {
    const auto found = scope.find(name);
    if (const auto* type = found != scope.end() ? std::get_if<TypeRef>(&found->second.meaning) : nullptr)
      return *type;
  }
  std::optional<Symbol> symbol;
  if (const auto own = context_.globals->find(name); own != context_.globals->end()) {
    const auto& node = own->second->item->node;
    if (std::holds_alternative<syntax::Invalid>(node)) return types_.of(TypeKind::Error);
    if (std::holds_alternative<syntax::Record>(node) || std::holds_alternative<syntax::Alias>(node))
      symbol = resolve(*own->second, use);
  } else if (name == "xoroshiro128p") {
    symbol = resolve(*library().at(name), use);
  }
  if (!symbol) return builtin;
  const auto* record = std::get_if<TypeRef>(&symbol->meaning);
  return record != nullptr ? *record : types_.of(TypeKind::Error);
}

TypeRef Checker::check_type(const syntax::TypeExpr& type) {
  if (type.name.text.empty()) {
    std::vector<TypeRef> members;
    members.reserve(type.members.size());
    for (const syntax::TypeExpr& member : type.members) members.push_back(check_type(member));
    return tuple_type(members, type.span);
  }
  TypeRef named = find_type(type.name.text, type.name.span);
  if (named == nullptr) {
    if (lookup(type.name.text, type.name.span) || !visible_builtin(type.name.text).empty()) {
      return fail(type.name.span, cat(quote(type.name.text), " is not a type"))->type;
    }
    return fail_unknown(type.name.text, type.name.span)->type;
  }
  if (!type.related.text.empty()) named = related_type(*this, named, type.related);
  return type.axes && !named->is(TypeKind::Error) ? check_array_type(type, *type.axes, named) : named;
}

TypeRef Checker::check_array_type(const syntax::TypeExpr& type, const std::vector<syntax::Axis>& axes,
                                  TypeRef element) {
  const auto reject = [&](Span span, std::string message) { return fail(span, std::move(message))->type; };
  if (!element->can_be_element()) return reject(type.span, cat("an array cannot hold ", element->name));
  if (axes.empty()) {
    return reject(type.span, cat("only a shared array is written with []; an array of one axis is ",
                                 element->name, "[:] or ", element->name, "[::1]"));
  }
  if (axes.size() > max_rank) return reject(type.span, cat("an array has at most ", max_rank, " axes"));
  ArrayForm form{.rank = static_cast<int>(axes.size()),
                 .layout = axes[0].extent != nullptr ? Layout::C : Layout::Any,
                 .unaligned = type.is_unaligned};
  int64_t bytes = element->size;
  for (const syntax::Axis& axis : axes) {
    if ((axis.extent != nullptr) != (axes[0].extent != nullptr)) {
      return reject(axis.span, "either every axis has an extent or none has");
    }
    if (axis.extent != nullptr) {
      const std::optional<int64_t> extent = check_count(*axis.extent, "an extent", 1, max_fixed_array_bytes);
      if (!extent) return types_.of(TypeKind::Error);
      bytes *= form.extents.emplace_back(*extent);
      if (bytes > max_fixed_array_bytes)
        return reject(type.span, "an array with fixed extents takes at most 1 GiB");
    } else if (axis.unit_stride) {
      if (form.layout != Layout::Any || (&axis != &axes.front() && &axis != &axes.back())) {
        return reject(axis.span, "'::1' marks either the last axis (C order) or the first (Fortran order)");
      }
      form.layout = &axis == &axes.back() ? Layout::C : Layout::Fortran;
    }
  }
  return types_.array(element, std::move(form));
}

TypeRef Checker::check_type_argument(const syntax::Expr& argument) {
  const std::optional<syntax::TypeExpr> written = as_type(argument);
  return written ? check_type(*written) : fail(argument.span, "expected the name of a type")->type;
}

TypeRef Checker::tuple_type(const std::vector<TypeRef>& members, Span span) {
  size_t values = 0;
  for (const TypeRef member : members) {
    if (member->is(TypeKind::Error)) return member;
    values += count_values(member);
    if (values > max_tuple_values)
      return fail(span, cat("a tuple holds at most ", max_tuple_values, " values"))->type;
  }
  return types_.tuple(members);
}

std::optional<int64_t> Checker::check_count(const syntax::Expr& expr, std::string_view what, int64_t least,
                                            int64_t most) {
  const bool outer = std::exchange(context_.in_constant, true);
  const Expr* checked = check(expr);
  context_.in_constant = outer;
  const std::optional<Integer> value = checked->integer();
  if (value && *value >= least && *value <= most) return static_cast<int64_t>(*value);
  if (value) {
    error(expr.span, cat(what, " must be from ", least, " to ", most, ", not ", to_text(Number(*value))));
  } else if (!checked->is_error()) {
    error(expr.span, cat(what, " must be an integer that is known at compile time"));
  }
  return std::nullopt;
}

TypeRef Checker::default_type(TypeKind literal, TypeRef hint) const {
  if (hint != nullptr && hint->lane()->is_scalar() && can_adopt(types_.of(literal), hint->lane()))
    return hint->lane();
  if (literal == TypeKind::IntLiteral) return index_type();
  return types_.of(literal == TypeKind::FloatLiteral ? Scalar::F64 : Scalar::C128);
}

// Gives literals their default types.
const Expr* Checker::settle(const Expr* expr) {
  if (expr->type->is_literal()) return coerce(expr, default_type(expr->type->kind));
  const auto* tuple = expr->as<Aggregate>();
  if (tuple == nullptr || !expr->type->is(TypeKind::Tuple)) return expr;
  Aggregate settled;
  std::vector<TypeRef> types;
  types.reserve(tuple->members.size());
  for (const Expr* member : tuple->members)
    types.push_back(settled.members.emplace_back(settle(member))->type);
  return make(tuple_type(types, expr->span), expr->span, std::move(settled));
}

const Expr* Checker::coerce(const Expr* expr, TypeRef type) {
  if (expr->type == type || expr->is_error()) return expr;
  if (type->is(TypeKind::Error)) return invalid(expr->span);
  if (expr->type->is_literal() && can_adopt(expr->type, type->lane())) {
    const Expr* lane =
        folded(adopt(std::get<Constant>(expr->node).value, type->lane()), type->lane(), expr->span);
    if (lane->is_error() || !type->is(TypeKind::Vector)) return lane;
    return make(type, expr->span, Aggregate{ExprList(type->members.size(), lane)});
  }
  if (can_view_as(expr->type, type)) return make(type, expr->span, Convert{expr});
  if (expr->type->is(TypeKind::Tuple) && type->is(TypeKind::Tuple) &&
      expr->type->members.size() == type->members.size()) {
    const auto* written = expr->as<Aggregate>();
    const Variable* whole =
        written != nullptr ? nullptr : new_variable("", expr->type, VariableKind::Let, expr->span);
    Aggregate tuple;
    for (int index = 0; index < std::ssize(type->members); ++index) {
      const Expr* member =
          written != nullptr ? written->members[index] : extract(read(whole, expr->span), index, expr->span);
      if (tuple.members.emplace_back(coerce(member, type->members[index].type))->is_error())
        return invalid(expr->span);
    }
    const Expr* result = make(type, expr->span, std::move(tuple));
    return written != nullptr ? result : make(type, expr->span, Bind{whole, expr, result});
  }
  return fail_mismatch(expr, type);
}

const Expr* Checker::fail_mismatch(const Expr* expr, TypeRef type) {
  const TypeRef found = expr->type;
  std::string hint;
  if (type->is(TypeKind::Bool) && found->is_number()) {
    hint = "; compare it, as in x != 0";
  } else if (type->is(TypeKind::Bool) && found->lane() == type) {
    hint = "; ask for all(...) or any(...) of its lanes";
  } else if ((type->is_scalar() || type->is(TypeKind::Vector)) &&
             (found->is_scalar() || found->is_literal())) {
    hint = found->is_complex() && !type->is_complex() ? "; take its .real or .imag"
                                                      : cat("; convert it with ", type->name, "(...)");
  } else if (found->is(TypeKind::Array) && !type->is(TypeKind::Array)) {
    hint = cat("; an element takes ", counted(found->array.rank, "index", "indices"));
  } else if (found->is(TypeKind::Array) && found->element == type->element &&
             found->array.rank == type->array.rank && !found->array.unaligned) {
    hint = cat("; the type ", types_.array(type->element, {type->array.rank, Layout::Any})->name,
               " takes any layout");
  }
  return fail(expr->span, cat("expected ", type->name, ", found ", found->name, hint));
}

// An explicit conversion, which the caller has found to be valid.
const Expr* Checker::convert(const Expr* expr, TypeRef type) {
  if (expr->type == type || expr->is_error()) return expr;
  const auto* constant = expr->as<Constant>();
  if (constant == nullptr) return make(type, expr->span, Convert{expr});
  if (program_.arithmetic.ptx_conversions && expr->type->is_float() && type->is(TypeKind::Int))
    return make(type, expr->span,
                Constant{convert_as_ptx(std::get<double>(constant->value), expr->type, type)});
  return make(type, expr->span, Constant{kir::convert(constant->value, type)});
}

}  // namespace kirc::kir
