// Calls of builtins, against their rows in the table.
#include <algorithm>
#include <limits>

#include "compiler/kir/checker_state.h"

namespace kirc::kir {
namespace {

constexpr int max_printed_values = 32;  // the device's printf takes no more

bool takes(const Signature& signature, size_t count) {
  return count == signature.parameters.size() ||
         (signature.is_variadic && count > signature.parameters.size());
}

const SignatureParameter& parameter_at(const Signature& signature, size_t index) {
  return signature.parameters[std::min(index, signature.parameters.size() - 1)];
}

// How many numbers printf needs for a value; nothing when it cannot be printed.
std::optional<int> printed_values(TypeRef type) {
  if (type->is(TypeKind::Array) || type->is(TypeKind::Record)) return std::nullopt;
  int count = type->members.empty() ? 1 : 0;
  for (const TypeMember& member : type->members) {
    const std::optional<int> inner = printed_values(member.type);
    if (!inner) return std::nullopt;
    count += *inner;
  }
  return count;
}

}  // namespace

void Checker::require_sm(int sm, std::string_view feature, Span span) {
  if (target_.sm >= sm || context_.site || context_.is_dead ||
      !too_new_.emplace(context_.function, feature).second)
    return;
  error(span, cat(feature, " needs sm_", sm, " or later, and the target is ", target_.name,
                  "; compile with --arch sm_", sm));
}

const Expr* Checker::builtin_value(const Builtin& builtin, int axis, Span span) {
  if (const auto* literal = std::get_if<recipe::Literal>(&builtin.recipe)) {
    const bool is_integer = builtin.signature.starts_with("integer");
    return make(types_.of(is_integer ? TypeKind::IntLiteral : TypeKind::FloatLiteral), span,
                Constant{is_integer ? Number(static_cast<Integer>(literal->value)) : Number(literal->value)});
  }
  return make(index_type(), span,
              BuiltinCall{&builtin, nullptr,
                          builtin.signature == "xyz" ? ExprList{make_index(axis, span)} : ExprList{}});
}

TypeRef Checker::signature_type(std::string_view text, TypeRef generic, Span span) {
  if (text == "int") return types_.of(Scalar::I32);
  if (text == "index" || text == "count") return index_type();
  const size_t bracket = text.find('[');
  const std::string_view name = text.substr(0, bracket);
  TypeRef named = nullptr;
  if (name == "T" || name == "R") {
    named = name == "R" && generic->is_complex() ? generic->element : generic;
  } else if (name.ends_with("_T")) {
    named = types_.named(cat(name.substr(0, name.size() - 1), generic->name));
  } else {
    Globals none;
    named = within({.globals = &none, .site = span}, [&] { return find_type(name, span); });
  }
  if (bracket == std::string_view::npos) return named;
  return types_.array(named, {1 + static_cast<int>(std::ranges::count(text, ',')),
                              text.ends_with("::1]") ? Layout::C : Layout::Any});
}

// Checks the arguments that involve T, and returns T. It is a literal type only when they are all constants.
TypeRef Checker::check_generic_arguments(const Signature& signature, TypeSet allowed, SyntaxList arguments,
                                         TypeRef hint, ExprList& checked) {
  TypeRef from_memory = nullptr;
  std::vector<const syntax::Expr*> values;
  std::vector<size_t> positions;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const SignatureParameter& parameter = parameter_at(signature, at);
    if (parameter.type == "T" && parameter.place.empty()) {
      values.push_back(arguments[at]);
      positions.push_back(at);
    } else if (parameter.type.starts_with('T')) {
      const TypeRef type = (checked[at] = check(*arguments[at]))->type;
      if (type->is(TypeKind::Error)) return type;
      if (parameter.place.empty() ? !type->is(TypeKind::Array) : !is_in_memory(checked[at])) {
        return fail(arguments[at]->span, parameter.place.empty()
                                             ? cat("expected an array, found ", type->name)
                                             : "expected an array element, such as a[i]")
            ->type;
      }
      if (from_memory == nullptr) from_memory = parameter.place.empty() ? type->element : type;
    }
  }
  if (from_memory != nullptr) return from_memory;

  if (hint == nullptr || !contains(allowed, hint))
    hint = contains(allowed, index_type()) ? nullptr : types_.of(Scalar::F64);
  ExprList operands = check_together(values, hint);
  broadcast(operands);
  if (operands[0]->type->is(TypeKind::Tuple)) operands[0] = settle(operands[0]);
  const TypeRef type = unify(operands, values.front()->span.through(values.back()->span), "the arguments");
  for (size_t at = 0; at < positions.size(); ++at) checked[positions[at]] = operands[at];
  return type->is(TypeKind::IntLiteral) && !contains(allowed, index_type())
             ? types_.of(TypeKind::FloatLiteral)
             : type;
}

const Expr* Checker::fold_builtin_call(std::string_view name, const ExprList& arguments, TypeRef generic,
                                       Span span) {
  if (!generic->is_literal() && !context_.in_constant) return nullptr;
  std::vector<Number> values;
  for (const Expr* argument : arguments) {
    const auto* constant = argument != nullptr ? argument->as<Constant>() : nullptr;
    if (constant == nullptr) return nullptr;
    values.push_back(kir::convert(constant->value, generic));
  }
  const std::optional<Number> value = fold_builtin(name, values);
  if (!value) return nullptr;
  if (generic->is_signed() && overflow() == Overflow::Wraps)
    return make(generic, span, Constant{kir::convert(*value, generic)});
  return folded(adopt(*value, generic), generic, span);
}

const Expr* Checker::call_builtin(std::span<const Builtin> overloads, SyntaxList arguments, Span span,
                                  TypeRef hint) {
  const std::string_view name = overloads[0].name;
  if (const auto* form = std::get_if<recipe::Form>(&overloads[0].recipe))
    return check_form(*form, arguments, span);
  if (parse_signature(overloads[0].signature).is_value) {
    return fail(span, cat(quote(name), " is a value, not a function",
                          overloads[0].signature == "xyz" ? cat("; write ", name, ".x") : ""));
  }
  std::vector<const Builtin*> candidates;
  TypeSet allowed = 0;
  for (const Builtin& row : overloads) {
    if (!takes(parse_signature(row.signature), arguments.size())) continue;
    candidates.push_back(&row);
    allowed |= row.generic;
  }
  if (candidates.empty()) {
    return fail(span, cat(quote(name), " does not take ", counted(std::ssize(arguments), "argument"),
                          "; it is ", name, overloads[0].signature));
  }

  // Overloads that take as many arguments differ in types alone.
  const Signature shape = parse_signature(candidates[0]->signature);
  ExprList checked(arguments.size());
  TypeRef generic = nullptr;
  const Builtin* chosen = candidates[0];
  if (allowed != 0) {
    generic = check_generic_arguments(shape, allowed, arguments, hint, checked);
    if (generic->is(TypeKind::Error)) return invalid(span);
    if (const Expr* lanes = call_on_lanes(candidates, arguments, checked, generic, span)) return lanes;
    if (generic->is_literal() || contains(allowed, generic)) {
      if (const Expr* constant = fold_builtin_call(name, checked, generic, span)) return constant;
    }
    if (generic->is_literal())
      generic = default_type(generic->kind, hint != nullptr && contains(allowed, hint) ? hint : nullptr);
    const auto row = std::ranges::find_if(
        candidates, [&](const Builtin* known) { return contains(known->generic, generic); });
    if (row == candidates.end())
      return fail(span, cat(quote(name), " works on ", describe(allowed), ", not ", generic->name));
    chosen = *row;
  } else if (candidates.size() > 1) {
    checked[0] = check(*arguments[0]);
    for (const Builtin* row : candidates) {
      if (parse_signature(row->signature).parameters[0].type == checked[0]->type->name) chosen = row;
    }
  }

  const Signature signature = parse_signature(chosen->signature);
  for (size_t at = 0; at < arguments.size(); ++at) {
    const SignatureParameter& parameter = parameter_at(signature, at);
    if (parameter.type == "count") {
      constexpr int64_t max_count = 255;
      checked[at] =
          make_index(check_count(*arguments[at], quote(parameter.name), 0, max_count).value_or(0), span);
    } else if (parameter.type == "int" || parameter.type == "index") {
      checked[at] = check_integer(*arguments[at], quote(parameter.name));
    } else if (checked[at] == nullptr) {
      checked[at] = check(*arguments[at], signature_type(parameter.type, generic, span));
    }
    checked[at] = builtin_argument(parameter, generic, checked[at]);
  }
  if (std::ranges::any_of(checked, &Expr::is_error)) return invalid(span);
  require_sm(chosen->min_sm, name, span);
  return build_builtin(*chosen, generic, checked, span);
}

const Expr* Checker::builtin_argument(const SignatureParameter& parameter, TypeRef generic,
                                      const Expr* argument) {
  const Span span = argument->span;
  const TypeRef type = signature_type(parameter.type, generic, span);
  if (parameter.type == "int") {
    const std::optional<Integer> value = argument->integer();
    if (value && (*value < std::numeric_limits<int32_t>::min() ||
                  *value > Integer{std::numeric_limits<uint32_t>::max()})) {
      return fail(span, cat(quote(parameter.name), " does not fit in 32 bits"));
    }
  }
  if (parameter.type == "int" || parameter.type == "index") return convert(argument, type);
  argument = coerce(argument, type);
  if (parameter.place.empty() || argument->is_error()) return argument;
  if (parameter.place != "place" && known_alignment(argument) < type->alignment) {
    return fail(span, "this element lies in a packed record, so it may not be aligned");
  }
  return make(types_.array(type, {.extents = {1}}), span, ElementView{argument});
}

const Expr* Checker::build_builtin(const Builtin& builtin, TypeRef generic, const ExprList& arguments,
                                   Span span) {
  const Signature signature = parse_signature(builtin.signature);
  if (signature.is_variadic && arguments.size() > 2) {
    // A balanced tree, so that many arguments do not make a deep one.
    const auto middle = arguments.begin() + (std::ssize(arguments) / 2);
    const auto part = [&](const ExprList& some) {
      return some.size() == 1 ? some[0] : build_builtin(builtin, generic, some, span);
    };
    return build_builtin(builtin, generic,
                         {part({arguments.begin(), middle}), part({middle, arguments.end()})}, span);
  }
  if (const auto* special = std::get_if<recipe::Special>(&builtin.recipe);
      special != nullptr && context_.function != nullptr) {
    context_.function->calls_grid_sync |= *special == recipe::Special::GridSync;
  }
  std::vector<TypeRef> results;
  results.reserve(signature.results.size());
  for (const std::string_view result : signature.results)
    results.push_back(signature_type(result, generic, span));
  const TypeRef type = results.empty()       ? types_.of(TypeKind::Void)
                       : results.size() == 1 ? results[0]
                                             : types_.tuple(results);
  if (const auto* library = std::get_if<recipe::Library>(&builtin.recipe)) {
    return call_library(library->function, generic, arguments, span, type);
  }
  return make(type, span, BuiltinCall{&builtin, generic, arguments});
}

const Expr* Checker::check_view_of(const syntax::Expr& argument, Span span) {
  const Expr* place = check(argument);
  if (place->is_error()) return place;
  const Expr* whole = whole_of(place);
  const bool is_in_record = whole->as<Read>() != nullptr && whole->type->is(TypeKind::Record);
  if (!place->type->is_storable() || (!is_in_memory(place) && !is_in_record))
    return fail(argument.span,
                "expected an array element such as a[i], a record variable, or a field of either");
  const bool unaligned = known_alignment(place) < place->type->alignment;
  const Expr* view =
      make(types_.array(place->type, {.extents = {1}, .unaligned = unaligned}), span, ElementView{place});
  return coerce(view, types_.array(place->type, {.unaligned = unaligned}));
}

const Expr* Checker::check_array_at(SyntaxList arguments, Span span) {
  if (arguments.size() < 3 || arguments.size() > 2 + max_rank) {
    return fail(span, cat("array_at takes a type, an address and 1 to ", max_rank,
                          " extents, as in array_at(f32, address, n)"));
  }
  const TypeRef element = check_type_argument(*arguments[0]);
  const Expr* address = check_as(*arguments[1], types_.of(Scalar::U64));
  ExprList extents;
  for (const syntax::Expr* written : arguments.subspan(2)) {
    const Expr* extent = check_integer(*written, "an extent");
    extents.push_back(extent->integer().value_or(0) < 0 ? fail(written->span, "an extent cannot be negative")
                                                        : extent);
  }
  if (element->is(TypeKind::Error) || address->is_error()) return invalid(span);
  if (!element->is_storable()) return fail(arguments[0]->span, cat("an array cannot hold ", element->name));
  return reshape(make(types_.array(element, {}), span, BitCast{address}), extents, span);
}

const Expr* Checker::check_form(recipe::Form form, SyntaxList arguments, Span span) {
  if (form == recipe::Form::Range) return fail(span, "range(...) can only follow 'in', in a for loop");
  if (form == recipe::Form::Len) {
    return arguments.size() == 1 ? length(check(*arguments[0]), span) : fail(span, "len takes 1 argument");
  }
  if (form == recipe::Form::ArrayAt) return check_array_at(arguments, span);
  if (form == recipe::Form::Dot || form == recipe::Form::Cross) return check_product(form, arguments, span);
  if (form == recipe::Form::All || form == recipe::Form::Any) return check_mask_test(form, arguments, span);
  if (form == recipe::Form::ViewOf)
    return arguments.size() == 1 ? check_view_of(*arguments[0], span)
                                 : fail(span, "view_of takes 1 argument");
  Print print;
  int values = 0;
  for (const syntax::Expr* argument : arguments) {
    if (argument->as<syntax::String>() != nullptr) {
      print.parts.emplace_back(check_string(*argument, "").value_or(""));
      continue;
    }
    const Expr* value = settle(check(*argument));
    const std::optional<int> count = printed_values(value->type);
    if (!count)
      error(argument->span, cat("cannot print ", value->type->name, "; print its elements or fields"));
    values += count.value_or(0);
    print.parts.emplace_back(value);
  }
  if (values > max_printed_values)
    error(span, cat("print takes at most ", max_printed_values, " numbers, and this has ", values));
  return make(types_.of(TypeKind::Void), span, std::move(print));
}

}  // namespace kirc::kir
