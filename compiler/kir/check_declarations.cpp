// Functions, records and constants.
#include <algorithm>

#include "compiler/kir/generics.h"

namespace kirc::kir {
namespace {

constexpr int64_t max_record_bytes = 1 << 16;

bool holds_record(TypeRef type) {
  return type->is(TypeKind::Record) ||
         (type->is(TypeKind::Tuple) && std::ranges::any_of(type->members, holds_record, &TypeMember::type));
}

bool holds_array_of_tuples(TypeRef type) {
  if (type->is(TypeKind::Array)) return type->element->is(TypeKind::Tuple);
  return type->is(TypeKind::Tuple) &&
         std::ranges::any_of(type->members, holds_array_of_tuples, &TypeMember::type);
}

// Records of different files agree when their fields do.
bool same_interface(TypeRef a, TypeRef b) {
  return a == b || (a->name == b->name && same_representation(to_public(a), to_public(b)));
}

bool same_signature(const Function& a, const Function& b) {
  return same_interface(a.result, b.result) &&
         std::ranges::equal(a.parameters, b.parameters, same_interface, &Variable::type, &Variable::type);
}

// PTX or the CUDA runtime has its own use for these.
bool is_reserved(std::string_view name) {
  constexpr auto names =
      std::to_array<std::string_view>({"_", "WARP_SZ", "function_name", "inlined_at", "vprintf"});
  return name.starts_with("__") || std::ranges::find(names, name) != names.end();
}

}  // namespace

PendingBody Checker::declare_function(const syntax::Item& item, const syntax::Function& syntax) {
  Function& function = program_.functions.emplace_back(
      Function{.name = item.name.text, .kind = syntax.kind, .span = context_.site.value_or(item.name.span)});
  function.is_library = context_.site.has_value();
  function.attributes = check_function_attributes(item, syntax.kind);
  function.result = syntax.result ? check_type(*syntax.result) : types_.of(TypeKind::Void);
  const bool is_linked = syntax.kind == FunctionKind::Export || syntax.kind == FunctionKind::Extern;
  if (syntax.result && syntax.kind == FunctionKind::Kernel) {
    error(syntax.result->span, "a kernel returns nothing; write its results to an array");
  } else if (syntax.result && is_linked && (holds_array(function.result) || holds_record(function.result))) {
    error(syntax.result->span, "an exported or extern function cannot return an array or a record");
  }

  for (const syntax::Field& field : syntax.parameters) {
    if (field.type.is_function) continue;  // the instance's scope holds it
    const TypeRef type = check_type(field.type);
    Variable* parameter = new_variable(field.name.text, type, VariableKind::Parameter, field.name.span);
    parameter->owner = &function;
    parameter->is_restrict = field.is_restrict;
    function.parameters.push_back(parameter);
    if (field.is_restrict && !type->is(TypeKind::Array) && !type->is(TypeKind::Error)) {
      error(field.span, cat("'restrict' is for arrays, and ", quote(field.name.text), " is ", type->name));
    }
    if (syntax.kind != FunctionKind::Device && holds_fixed_array(type)) {
      error(field.type.span,
            "this array takes its shape from the caller; write its axes as in f32[::1] or f32[:, ::1]");
    }
    if (syntax.kind != FunctionKind::Device && holds_array_of_tuples(type))
      error(field.type.span, "an array of tuples cannot be passed from outside; use an array of records");
  }
  PendingBody body{&function, &syntax, context_};
  body.context.function = &function;
  return body;
}

void Checker::check_body(PendingBody body) {
  if (body.syntax->kind == FunctionKind::Extern || body.syntax->body_is_invalid) return;
  Function& function = *body.function;
  context_ = std::move(body.context);
  literal_kinds_.clear();
  context_.scopes.emplace_back();
  for (const Variable* parameter : function.parameters)
    declare({parameter->name, parameter->span}, parameter);
  const bool reaches_end = check_block(body.syntax->body, function.body);
  if (reaches_end && !function.result->is(TypeKind::Void) && !function.result->is(TypeKind::Error)) {
    const Span block = body.syntax->body.span;
    error({block.file, block.end - 1, block.end},
          cat(quote(function.name), " can reach its end without returning ", function.result->name));
  }
}

TypeRef Checker::check_record(const syntax::Item& item, const syntax::Record& record) {
  const bool packed = check_record_attributes(item);
  const TypeRef invalid_type = types_.of(TypeKind::Error);
  if (const TypeRef builtin = types_.named(item.name.text); builtin != nullptr && !builtin->is_loose_vector())
    error(item.name.span, cat(quote(item.name.text), " is a builtin type"));
  if (record.fields.empty()) {
    error(record.fields_span, "a record has at least one field");
    return invalid_type;
  }
  std::vector<TypeMember> fields;
  std::set<std::string_view> names;
  for (const syntax::Field& field : record.fields) {
    const TypeRef type = check_type(field.type);
    if (type == invalid_type) return invalid_type;
    if (!(type->is_fixed_array() ? type->element : type)->is_storable()) {
      error(field.type.span,
            cat("a field is a scalar, a vector, a record or an array with extents, not ", type->name));
      return invalid_type;
    }
    if (!names.insert(field.name.text).second)
      error(field.name.span, cat("there is already a field ", quote(field.name.text)));
    fields.push_back({field.name.text, type});
  }
  const TypeRef type = types_.record(item.name.text, std::move(fields), packed);
  if (type->size <= max_record_bytes) return type;
  error(item.name.span, cat("this record takes ", type->size, " bytes; the limit is ", max_record_bytes));
  return invalid_type;
}

Meaning Checker::check_constant(const syntax::Name& name, const std::optional<syntax::TypeExpr>& type_syntax,
                                const syntax::Expr& value) {
  const TypeRef type = type_syntax ? check_type(*type_syntax) : nullptr;
  if (type != nullptr && type->is(TypeKind::Error)) return {};
  const bool outer = std::exchange(context_.in_constant, true);
  Meaning meaning;
  if (type_syntax && type->is(TypeKind::Array)) {
    Variable* array = new_variable(name.text, type, VariableKind::ConstantArray, name.span);
    if (!type->is_fixed_array() || !type->element->is_scalar()) {
      error(type_syntax->span, "a constant array has scalar elements and fixed extents, as in f32[3]");
    } else if (collect_elements(value, type, 0, array->elements)) {
      meaning = array;
    }
  } else if (const Expr* checked = type != nullptr ? check_as(value, type) : check(value);
             is_constant(checked)) {
    meaning = checked;
  } else if (!checked->is_error()) {
    error(value.span, cat("the value of ", quote(name.text), " is not known at compile time"));
  }
  context_.in_constant = outer;
  return meaning;
}

bool Checker::collect_elements(const syntax::Expr& value, TypeRef array, size_t axis,
                               std::vector<Number>& elements) {
  if (axis == array->array.extents.size()) {
    const Expr* element = check_as(value, array->element);
    if (const auto* constant = element->as<Constant>()) elements.push_back(constant->value);
    if (!is_constant(element) && !element->is_error())
      error(value.span, "this element is not known at compile time");
    return is_constant(element);
  }
  const auto* list = value.as<syntax::List>();
  if (list == nullptr || std::ssize(list->elements) != array->array.extents[axis]) {
    error(value.span, cat("expected a list of ", counted(array->array.extents[axis], "element"), " for ",
                          array->name, list != nullptr ? cat(", found ", list->elements.size()) : ""));
    return false;
  }
  return std::ranges::all_of(list->elements, [&](const syntax::Expr* element) {
    return collect_elements(*element, array, axis + 1, elements);
  });
}

void Checker::check_linkage() {
  std::map<std::string_view, Function*> symbols;
  for (Function& function : program_.functions) {
    if (function.kind == FunctionKind::Device) continue;
    if (is_reserved(function.name))
      error(function.span, cat("the name ", quote(function.name), " is reserved in PTX"));
    Function*& known = symbols[function.name];
    if (known == nullptr) {
      known = &function;
      continue;
    }
    const bool one_is_extern = known->kind == FunctionKind::Extern || function.kind == FunctionKind::Extern;
    if (!one_is_extern || known->kind == FunctionKind::Kernel || function.kind == FunctionKind::Kernel) {
      error(function.span, cat("another file also defines ", quote(function.name)));
      reporter_.note(known->span, "it is here");
    } else if (!same_signature(*known, function)) {
      error(function.span, cat("another file gives ", quote(function.name), " other types"));
      reporter_.note(known->span, "it is here");
    } else if (function.kind == FunctionKind::Export) {
      known = &function;
    }
  }
  for (Function& function : program_.functions) {
    if (function.kind == FunctionKind::Extern && symbols.at(function.name) != &function)
      function.callees.push_back(symbols.at(function.name));
  }
}

}  // namespace kirc::kir
