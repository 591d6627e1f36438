// Functions, records, constants and types.
#include "compiler/kir/parser_state.h"
#include "compiler/support/text.h"

namespace kirc::kir::syntax {

void Parser::parse_items() {
  while (peek().kind != TokenKind::End && !reporter_.is_full()) {
    if (accept("\n") || accept(";")) continue;
    const size_t first = next_;
    Item item{.span = peek().span};
    parse_item(item);
    item.span = since(item.span);
    if (!at_item_start()) expect_statement_end();
    if (failed_) {
      item.node = Invalid{};
      recover(first);
      // What follows a broken declaration is most likely its body.
      const auto at_next_item = [&] {
        const bool at_word = ((at("arithmetic") || at("type")) && peek_second().kind == TokenKind::Name) ||
                             (at("import") && peek_second().kind == TokenKind::String);
        return next_ > first && (at_item_start() || at("const") || at("@") || at_word);
      };
      while (peek().kind != TokenKind::End && !at_next_item()) take();
    }
    if (!item.name.text.empty() || !std::holds_alternative<Invalid>(item.node))
      file_.items.push_back(std::move(item));
  }
}

bool Parser::at_item_start() {
  return (at("fn") && peek_second().text != "(") ||
         ((at("kernel") || at("record")) && peek_second().kind == TokenKind::Name) ||
         ((at("export") || at("extern")) && peek_second().text == "fn");
}

void Parser::parse_item(Item& item) {
  item.attributes = parse_attributes();
  if (accept("kernel")) {
    parse_function(item, FunctionKind::Kernel);
  } else if (accept("fn")) {
    parse_function(item, FunctionKind::Device);
  } else if (at("export") || at("extern")) {
    const FunctionKind kind = take().text == "export" ? FunctionKind::Export : FunctionKind::Extern;
    expect("fn", "after 'export' or 'extern'");
    parse_function(item, kind);
  } else if (accept("record")) {
    item.name = expect_name("the record's name");
    item.node = parse_record();
  } else if (accept("const")) {
    item.name = expect_name("the constant's name");
    Constant constant{};
    if (accept(":")) constant.type = parse_type();
    expect("=", "and the constant's value");
    skip_newlines();
    constant.value = parse_expression();
    item.node = std::move(constant);
  } else if (item.attributes.empty() && accept("arithmetic")) {
    item.node = parse_rules();
  } else if (item.attributes.empty() && at("type")) {
    item.name = item.node.emplace<Alias>(parse_alias()).name;
  } else if (item.attributes.empty() && accept("import")) {
    item.node = parse_import();
  } else if (item.attributes.empty() && accept("static_assert")) {
    item.node = parse_assert(/*is_static=*/true);
  } else {
    fail_expected("'kernel', 'fn', 'const' or 'record'");
  }
}

std::vector<Attribute> Parser::parse_attributes() {
  std::vector<Attribute> attributes;
  while (at("@")) {
    Attribute attribute{.span = take().span};
    attribute.name = expect_name("an attribute's name");
    if (accept("(")) attribute.arguments = parse_expression_list(")");
    attribute.span = since(attribute.span);
    attributes.push_back(std::move(attribute));
    skip_newlines();
  }
  return attributes;
}

void Parser::parse_function(Item& item, FunctionKind kind) {
  Function function{.kind = kind};
  item.name = expect_name(kind == FunctionKind::Kernel ? "the kernel's name" : "the function's name");
  if (kind == FunctionKind::Kernel && accept("=")) {
    skip_newlines();
    item.node = KernelInstance{parse_expression()};
    return;
  }
  if (const Span bracket = peek().span; accept("[")) {
    function.generics = parse_generic_parameters();
    function.generics_span = since(bracket);
  } else if (at("<")) {
    fail(peek().span, cat("type parameters go in square brackets, as in ", item.name.text, "[T]"));
  }
  const Span open = peek().span;
  expect("(", "before the parameters");
  parse_list(")", [&] { function.parameters.push_back(parse_field(/*is_parameter=*/true)); });
  function.parameters_span = since(open);
  if (accept("->")) function.result = parse_type();
  if (kind != FunctionKind::Extern) {
    const int failures_before = failures_;
    function.body = parse_block();
    function.body_is_invalid = failures_ > failures_before;
  } else if (at("{")) {
    fail(peek().span, "an extern function has no body; 'export fn' defines one");
  }
  item.node = std::move(function);
}

std::vector<GenericParameter> Parser::parse_generic_parameters() {
  std::vector<GenericParameter> parameters;
  parse_list("]", [&] {
    GenericParameter parameter{.name = expect_name("a type parameter")};
    if (accept(":")) parameter.type = parse_parameter_type();
    parameter.span = since(parameter.name.span);
    parameters.push_back(std::move(parameter));
  });
  if (parameters.empty()) fail(last_taken_, "expected a type parameter inside the brackets");
  return parameters;
}

Alias Parser::parse_alias() {
  take();
  Alias alias{.name = expect_name("the type's name")};
  expect("=", "and a type");
  alias.type = parse_type();
  return alias;
}

Import Parser::parse_import() {
  if (peek().kind != TokenKind::String) fail_expected("a file's name in quotes, as in import \"shapes.kir\"");
  return {failed_ ? peek() : take()};
}

Record Parser::parse_record() {
  Record record;
  skip_newlines();
  const Span open = peek().span;
  expect("{", "before the fields");
  skip_newlines();
  while (!failed_ && !at("}")) {
    record.fields.push_back(parse_field(/*is_parameter=*/false));
    if (!accept(",") && !accept(";") && !at("\n")) break;
    skip_newlines();
  }
  expect("}", "or ','");
  record.fields_span = since(open);
  return record;
}

Rules Parser::parse_rules() {
  Rules rules{{expect_name("a rule of arithmetic, such as 'wrapping'")}};
  while (accept(",")) {
    skip_newlines();
    rules.words.push_back(expect_name("another rule of arithmetic"));
  }
  return rules;
}

Field Parser::parse_field(bool is_parameter) {
  Field field{.span = peek().span};
  if (is_parameter && at("restrict") && peek_second().kind == TokenKind::Name)
    field.is_restrict = accept("restrict");
  field.name = expect_name(is_parameter ? "a parameter" : "a field");
  expect(":", cat("and the type of ", quote(field.name.text)));
  field.type = is_parameter ? parse_parameter_type() : parse_type();
  field.span = since(field.span);
  return field;
}

TypeExpr Parser::parse_parameter_type() {
  if (!at("fn")) return parse_type();
  TypeExpr type{.span = take().span, .is_function = true};
  expect("(", "before the types of the function's parameters");
  parse_list(")", [&] { type.members.push_back(parse_type()); });
  if (accept("->")) type.result.push_back(parse_type());
  type.span = since(type.span);
  return type;
}

TypeExpr Parser::parse_type() {
  TypeExpr type{.span = peek().span};
  if (accept("(")) {
    parse_list(")", [&] { type.members.push_back(parse_type()); });
    if (type.members.empty()) fail(since(type.span), "a tuple has at least one member");
  } else {
    if (at("unaligned") && peek_second().kind == TokenKind::Name && tokens_[next_ + 2].text == "[")
      type.is_unaligned = accept("unaligned");
    if (at("fn") && peek_second().text == "(") fail(peek().span, "only a parameter can be a function");
    type.name = expect_name("a type");
    if (at(".") && names_related_type(peek_second().text)) {
      take();
      type.related = expect_name("a related type");
    }
    if (accept("[")) {
      std::vector<Axis> axes;
      parse_list("]", [&] { axes.push_back(parse_axis()); });
      if (type.is_unaligned && (axes.empty() || axes[0].extent != nullptr))
        fail(since(type.span), "only a view can be unaligned; write its axes as in f32[::1] or f32[:, :]");
      type.axes = std::move(axes);
    } else if (at("*")) {
      fail(peek().span, cat("there are no pointers; an array is written ", type.name.text, "[::1]"));
    }
  }
  type.span = since(type.span);
  return type;
}

Axis Parser::parse_axis() {
  Axis axis{.span = peek().span};
  if (!accept(":")) {
    axis.extent = parse_expression();
  } else if (accept(":")) {
    expect("1", "after '::'");
    axis.unit_stride = true;
  }
  axis.span = since(axis.span);
  return axis;
}

}  // namespace kirc::kir::syntax
