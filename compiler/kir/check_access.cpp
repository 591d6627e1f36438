// Subscripts, members and methods.
#include <algorithm>

#include "compiler/kir/generics.h"

namespace kirc::kir {
namespace {

bool is_unit_step(const Subscript& subscript) {
  return subscript.step == nullptr || subscript.step->integer() == 1;
}

bool is_whole(const Subscript& subscript) {
  return subscript.is_slice && subscript.start == nullptr && subscript.stop == nullptr &&
         is_unit_step(subscript);
}

// Going from the slowest axis to the fastest: indices, then one slice without a step, then whole axes.
template <class Iterator>
bool stays_contiguous(Iterator first, const Iterator& last) {
  first = std::find_if(first, last, [](const Subscript& subscript) { return subscript.is_slice; });
  return is_unit_step(*first) && std::all_of(first + 1, last, is_whole);
}

// Null unless it is a constant array, and every index is constant and in bounds.
const Number* constant_element(const Variable& array, const std::vector<Subscript>& subscripts) {
  if (array.kind != VariableKind::ConstantArray) return nullptr;
  Integer offset = 0;
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    const Integer extent = array.type->array.extents[axis];
    const Integer index = subscripts[axis].start->integer().value_or(extent);
    if (index < -extent || index >= extent) return nullptr;
    offset = (offset * extent) + (index < 0 ? index + extent : index);
  }
  return &array.elements[static_cast<size_t>(offset)];
}

std::string member_names(TypeRef type, std::string_view name, std::vector<std::string_view> more = {}) {
  for (const TypeMember& member : type->members) {
    if (!member.name.empty()) more.push_back(member.name);
  }
  return did_you_mean(name, more);
}

}  // namespace

const Expr* Checker::check_index(const syntax::Index& index, Span span) {
  const Expr* base = check(*index.base);
  std::vector<Subscript> subscripts;
  subscripts.reserve(index.subscripts.size());
  bool failed = base->is_error();
  const auto bound = [&](const syntax::Expr* expr) {
    const Expr* checked = expr != nullptr ? check_integer(*expr, "an index") : nullptr;
    failed |= checked != nullptr && checked->is_error();
    return checked;
  };
  for (const syntax::Subscript& written : index.subscripts) {
    subscripts.push_back({written.is_slice, bound(written.start), bound(written.stop), bound(written.step)});
  }
  if (failed) return invalid(span);
  if (base->type->is(TypeKind::Array)) return index_array(base, std::move(subscripts), span);
  if (!base->type->is(TypeKind::Tuple) && !base->type->is(TypeKind::Vector)) {
    return fail(index.base->span, cat("cannot index ", base->type->name));
  }
  if (subscripts.size() != 1 || subscripts[0].is_slice)
    return fail(span, cat(base->type->name, " takes one plain index"));
  return index_members(base, subscripts[0].start, span);
}

const Expr* Checker::index_array(const Expr* array, std::vector<Subscript> subscripts, Span span) {
  const ArrayForm& form = array->type->array;
  if (std::ssize(subscripts) > form.rank) {
    return fail(span, cat(array->type->name, " has ", counted(form.rank, "axis", "axes"), ", but ",
                          subscripts.size(), " indices are given"));
  }
  subscripts.resize(form.rank, {.is_slice = true});
  ArrayForm view{.rank = 0, .layout = Layout::Any, .unaligned = form.unaligned};
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    const Subscript& subscript = subscripts[axis];
    if (subscript.step != nullptr && subscript.step->integer() == 0 && !context_.is_dead)
      return fail(subscript.step->span, "the step of a slice cannot be 0");
    if (subscript.is_slice) ++view.rank;
    if (form.extents.empty()) continue;
    const int64_t extent = form.extents[axis];
    if (is_whole(subscript)) view.extents.push_back(extent);
    const std::optional<Integer> at = subscript.is_slice ? std::nullopt : subscript.start->integer();
    if (at && (*at < -extent || *at >= extent) && !context_.site && !context_.is_dead) {
      reporter_.warning(subscript.start->span, cat("index ", to_text(Number(*at)),
                                                   " is out of bounds for an axis of extent ", extent));
    }
  }
  if (const auto* table = array->as<Read>(); view.rank == 0 && context_.in_constant && table != nullptr) {
    if (const Number* element = constant_element(*table->variable, subscripts))
      return make(array->type->element, span, Constant{*element});
  }
  if (view.rank == 0) return make(array->type->element, span, Index{array, std::move(subscripts)});
  if ((form.layout == Layout::C && stays_contiguous(subscripts.begin(), subscripts.end())) ||
      (form.layout == Layout::Fortran && stays_contiguous(subscripts.rbegin(), subscripts.rend()))) {
    view.layout = form.layout;
  }
  if (view.layout != Layout::C || std::ssize(view.extents) != view.rank) view.extents.clear();
  return make(types_.array(array->type->element, std::move(view)), span, Index{array, std::move(subscripts)});
}

const Expr* Checker::index_members(const Expr* base, const Expr* index, Span span) {
  if (base->is_error()) return base;
  const int64_t count = std::ssize(base->type->members);
  if (const std::optional<Integer> at = index->integer()) {
    if (*at >= -count && *at < count)
      return extract(base, static_cast<int>(*at < 0 ? *at + count : *at), span);
    if (context_.is_dead && count > 0) return extract(base, 0, span);
    return fail(index->span, cat("index ", to_text(Number(*at)), " is out of bounds for ", base->type->name));
  }
  base = settle(base);
  if (base->is_error()) return base;
  const std::vector<TypeMember>& members = base->type->members;
  if (std::ranges::count(members, members[0].type, &TypeMember::type) != count) {
    ++instances_.constants_wanted;
    return fail(
        span, cat("the members of ", base->type->name, " differ in type, so only a constant can choose one"));
  }
  return make(members[0].type, span, Select{base, index});
}

const Expr* Checker::extract(const Expr* base, int index, Span span) {
  if (const auto* constant = base->as<Constant>()) {
    const Complex value = std::get<Complex>(constant->value);
    return make(base->type->is_literal() ? types_.of(TypeKind::FloatLiteral) : base->type->element, span,
                Constant{index == 0 ? value.real() : value.imag()});
  }
  if (const auto* tuple = base->as<Aggregate>(); tuple != nullptr && is_constant(base)) {
    return make(tuple->members[index]->type, span, tuple->members[index]->node);
  }
  base = settle(base);
  if (base->is_error()) return base;
  TypeRef type = base->type->members[index].type;
  if (type->is(TypeKind::Array) && base->type->is(TypeKind::Record) &&
      known_alignment(base) < type->alignment) {
    ArrayForm form = type->array;
    form.unaligned = true;
    type = types_.array(type->element, form);
  }
  return make(type, span, Extract{base, index});
}

const Expr* Checker::query(ArrayOp op, const Expr* array, Span span) {
  const TypeRef type =
      op == ArrayOp::Size ? index_type() : types_.tuple(std::vector(array->type->array.rank, index_type()));
  const std::vector<int64_t>& extents = array->type->array.extents;
  if (extents.empty() || op == ArrayOp::Strides || array->as<Read>() == nullptr)
    return make(type, span, ArrayQuery{op, array});
  if (op == ArrayOp::Size) return make_index(array->type->size / array->type->element->size, span);
  Aggregate shape;
  for (const int64_t extent : extents) shape.members.push_back(make_index(extent, span));
  return make(type, span, std::move(shape));
}

const Expr* Checker::length(const Expr* value, Span span) {
  if (value->is_error()) return value;
  if (value->type->is(TypeKind::Array)) return extract(query(ArrayOp::Shape, value, span), 0, span);
  if (value->type->is(TypeKind::Tuple) || value->type->is(TypeKind::Vector)) {
    return after(value, make_index(std::ssize(value->type->members), span));
  }
  return fail(span, cat(value->type->name, " has no length"));
}

// `result`, once `evaluated` has had its effects.
const Expr* Checker::after(const Expr* evaluated, const Expr* result) {
  if (evaluated->as<Read>() != nullptr || is_constant(evaluated)) return result;
  evaluated = settle(evaluated);
  return make(result->type, result->span,
              Bind{new_variable("", evaluated->type, VariableKind::Let, result->span), evaluated, result});
}

const Expr* Checker::check_member(const syntax::Member& member, Span span) {
  const std::string_view name = member.name.text;
  if (const auto rows = visible_builtin(builtin_name(*member.base));
      !rows.empty() && rows[0].signature == "xyz") {
    if (name == "x" || name == "y" || name == "z") return builtin_value(rows[0], name[0] - 'x', span);
    return fail(member.name.span, cat(quote(rows[0].name), " has the axes .x, .y and .z"));
  }
  if (is_type(*this, *member.base)) return check_type_member(*this, member, span);
  const Expr* base = check(*member.base);
  if (base->is_error()) return base;
  if (base->type->is(TypeKind::Array)) return array_member(base, member.name, span);
  const std::vector<TypeMember>& members =
      (base->type->is(TypeKind::ComplexLiteral) ? types_.of(Scalar::C128) : base->type)->members;
  const auto found = std::ranges::find(members, name, &TypeMember::name);
  if (found != members.end()) return extract(base, static_cast<int>(found - members.begin()), span);
  return fail(member.name.span,
              cat(base->type->name, " has no member ", quote(name), member_names(base->type, name)));
}

const Expr* Checker::array_member(const Expr* array, const syntax::Name& name, Span span) {
  const TypeRef element = array->type->element;
  const ArrayForm& form = array->type->array;
  if (name.text == "shape") return query(ArrayOp::Shape, array, span);
  if (name.text == "strides") return query(ArrayOp::Strides, array, span);
  if (name.text == "size") return query(ArrayOp::Size, array, span);
  if (name.text == "ndim") return after(array, make_index(form.rank, span));
  if (name.text == "itemsize") return after(array, make_index(element->size, span));
  if (name.text == "T") {
    const Layout flipped = form.layout == Layout::C         ? Layout::Fortran
                           : form.layout == Layout::Fortran ? Layout::C
                                                            : Layout::Any;
    return make(types_.array(element, {form.rank, flipped, {}, form.unaligned}), span,
                ArrayQuery{ArrayOp::Transpose, array});
  }
  const auto part = std::ranges::find(element->members, name.text, &TypeMember::name);
  if (part == element->members.end()) {
    return fail(name.span,
                cat(array->type->name, " has no member ", quote(name.text),
                    member_names(element, name.text, {"shape", "strides", "size", "ndim", "itemsize", "T"})));
  }
  if (part->type->is(TypeKind::Array))
    return fail(name.span, "this field is itself an array; index the records first");
  const bool unaligned = form.unaligned || element->alignment < part->type->alignment;
  return make(types_.array(part->type, {form.rank, Layout::Any, {}, unaligned}), span,
              ArrayQuery{ArrayOp::Component, array, {}, part->offset});
}

const Expr* Checker::check_method(const syntax::Member& method, SyntaxList arguments, Span span) {
  const Expr* base = settle(check(*method.base));
  if (base->is_error()) return base;
  const std::string_view name = method.name.text;
  if (name == "view") {
    if (arguments.size() != 1) return fail(span, "view takes one type, as in x.view(u32)");
    return check_view(base, check_type_argument(*arguments[0]), span);
  }
  if (name == "reshape" && base->type->is(TypeKind::Array)) return check_reshape(base, arguments, span);
  return fail(method.name.span,
              cat(base->type->name, " has no method ", quote(name),
                  did_you_mean(name, std::to_array<std::string_view>({"view", "reshape"}))));
}

const Expr* Checker::check_view(const Expr* base, TypeRef type, Span span) {
  if (type->is(TypeKind::Error)) return invalid(span);
  if (!base->type->is(TypeKind::Array)) {
    const bool has_bits = base->type->lane()->is_number() && type->lane()->is_number();
    if (has_bits && base->type->size == type->size) return make(type, span, BitCast{base});
    return fail(span, cat("cannot view ", base->type->name, " as ", type->name,
                          ": both must be numbers or vectors of one size"));
  }
  if (!type->is_storable()) return fail(span, cat("an array cannot be viewed as ", type->name));
  ArrayForm form = base->type->array;
  form.extents.clear();
  if (type->size != base->type->element->size) {
    if (form.layout != Layout::C) {
      return fail(span, cat("only an array in C order can be viewed with another element size, not ",
                            base->type->name));
    }
    // A row need not hold a whole number of the new elements.
    if (form.rank > 1 && base->type->element->size % type->size != 0) form.layout = Layout::Any;
  }
  return make(types_.array(type, form), span, ArrayQuery{ArrayOp::Reinterpret, base});
}

const Expr* Checker::check_reshape(const Expr* array, SyntaxList extents, Span span) {
  ExprList given;
  given.reserve(extents.size());
  for (const syntax::Expr* written : extents) given.push_back(check(*written, index_type()));
  if (given.size() == 1 && given[0]->type->is(TypeKind::Tuple)) {
    if (const auto* tuple = given[0]->as<Aggregate>()) return reshape(array, tuple->members, span);
    // In order: the array, then the shape.
    const Variable* held = new_variable("", array->type, VariableKind::Let, span);
    const Variable* shape = new_variable("", given[0]->type, VariableKind::Let, span);
    ExprList members(shape->type->members.size());
    for (int at = 0; at < std::ssize(members); ++at) members[at] = extract(read(shape, span), at, span);
    const Expr* result = reshape(read(held, array->span), members, span);
    return make(result->type, span,
                Bind{held, array, make(result->type, span, Bind{shape, given[0], result})});
  }
  return reshape(array, given, span);
}

const Expr* Checker::reshape(const Expr* array, const ExprList& extents, Span span) {
  if (array->type->array.layout != Layout::C)
    return fail(span, cat("only an array in C order can be reshaped, not ", array->type->name));
  if (extents.empty() || extents.size() > max_rank)
    return fail(span, cat("reshape takes 1 to ", max_rank, " extents"));
  ArrayQuery node{ArrayOp::Reshape, array};
  bool has_inferred = false;
  for (const Expr* written : extents) {
    if (written->is_error()) return written;
    if (!written->type->is_integer())
      return fail(written->span, cat("an extent must be an integer, not ", written->type->name));
    const Expr* extent = convert(settle(written), index_type());
    const std::optional<Integer> value = extent->integer();
    if (value && *value < 0 && (*value != -1 || std::exchange(has_inferred, true))) {
      return fail(written->span, "an extent cannot be negative; one may be -1, for what the others leave");
    }
    node.extents.push_back(value == -1 ? nullptr : extent);
  }
  const ArrayForm form{static_cast<int>(extents.size()), Layout::C, {}, array->type->array.unaligned};
  return make(types_.array(array->type->element, form), span, std::move(node));
}

}  // namespace kirc::kir
