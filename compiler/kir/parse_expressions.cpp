#include <algorithm>

#include "compiler/kir/parser_state.h"
#include "compiler/support/text.h"

namespace kirc::kir::syntax {
namespace {

std::optional<BinaryOp> binary_operator(const Token& token) {
  if (token.kind != TokenKind::Symbol && token.kind != TokenKind::Keyword) return std::nullopt;
  const auto* row = std::ranges::find(binary_operators, token.text, &BinaryOperator::text);
  if (row == binary_operators.end()) return std::nullopt;
  return static_cast<BinaryOp>(row - binary_operators.begin());
}

Precedence tighter(Precedence level) { return static_cast<Precedence>(static_cast<int>(level) + 1); }

}  // namespace

const Expr* Parser::make(Span span, decltype(Expr::node) node, const std::vector<const Expr*>& children) {
  int depth = 1;
  for (const Expr* child : children) {
    if (child != nullptr) depth = std::max(depth, child->depth + 1);
  }
  if (depth > max_expression_depth) {
    fail(last_taken_, cat("this expression is more than ", max_expression_depth,
                          " operations deep; split it into several statements"));
  }
  return &file_.expressions.emplace_back(Expr{span, depth, std::move(node)});
}

const Expr* Parser::parse_expression(Precedence loosest) {
  const Expr* left = parse_prefix(loosest);
  while (!failed_) {
    const std::optional<BinaryOp> op = binary_operator(peek());
    if (!op || precedence(*op) < loosest) break;
    if (is_comparison(*op)) {
      left = parse_comparison(left);
      continue;
    }
    const Span op_span = take().span;
    if (at(spelling(*op)) && peek().span.begin == op_span.end &&
        (peek_second().text == "\n" || peek_second().text == ";")) {
      fail(op_span, cat("there is no '", spelling(*op), spelling(*op), "'; write '", spelling(*op), "= 1'"));
    }
    skip_newlines();
    const Nested nested(*this);
    // `**` groups from the right, and its exponent may have a sign.
    const Expr* right =
        parse_expression(*op == BinaryOp::Power ? Precedence::Sign : tighter(precedence(*op)));
    left = make(since(left->span), Binary{*op, op_span, left, right}, {left, right});
  }
  return left;
}

const Expr* Parser::parse_comparison(const Expr* first) {
  Comparison chain{.operands = {first}};
  for (auto op = binary_operator(peek()); !failed_ && op && is_comparison(*op);
       op = binary_operator(peek())) {
    chain.ops.push_back(*op);
    chain.op_spans.push_back(take().span);
    skip_newlines();
    chain.operands.push_back(parse_expression(tighter(Precedence::Compare)));
    if (chain.ops.size() > max_nesting)
      fail(last_taken_, cat("more than ", max_nesting, " comparisons are chained"));
  }
  return make(since(first->span), chain, chain.operands);
}

const Expr* Parser::parse_expression_or_tuple() {
  std::vector<const Expr*> elements{parse_expression()};
  while (accept(",")) {
    skip_newlines();
    elements.push_back(parse_expression());
  }
  return elements.size() == 1 ? elements[0]
                              : make(since(elements[0]->span), Tuple{elements, false}, elements);
}

std::vector<const Expr*> Parser::parse_expression_list(std::string_view close) {
  std::vector<const Expr*> elements;
  parse_list(close, [&] { elements.push_back(parse_expression()); });
  return elements;
}

const Expr* Parser::parse_argument() {
  if (failed_ || peek().kind != TokenKind::Name || peek_second().text != "=") return parse_expression();
  const Name name = expect_name("a field's name");
  take();
  const Expr* value = parse_expression();
  return make(since(name.span), Named{name, value}, {value});
}

const Expr* Parser::parse_prefix(Precedence loosest) {
  const auto* row = std::ranges::find(unary_operators, peek().text);
  if (failed_ || row == unary_operators.end()) return parse_postfix(parse_primary());
  const auto op = static_cast<UnaryOp>(row - unary_operators.begin());
  if (op == UnaryOp::Not && loosest > Precedence::Not)
    fail(peek().span, "put this 'not' and its operand in parentheses");
  const Span start = take().span;
  const Nested nested(*this);
  const Expr* operand = parse_expression(op == UnaryOp::Not ? Precedence::Not : Precedence::Sign);
  return make(since(start), Unary{op, operand}, {operand});
}

const Expr* Parser::parse_postfix(const Expr* base) {
  while (true) {
    if (accept("(")) {
      std::vector<const Expr*> children;
      parse_list(")", [&] { children.push_back(parse_argument()); });
      Call call{base, children};
      children.push_back(base);
      base = make(since(base->span), std::move(call), children);
    } else if (accept("[")) {
      Index index{base, {}};
      std::vector<const Expr*> children{base};
      parse_list("]", [&] {
        const Subscript& subscript = index.subscripts.emplace_back(parse_subscript());
        children.insert(children.end(), {subscript.start, subscript.stop, subscript.step});
      });
      if (index.subscripts.empty()) fail(last_taken_, "expected an index inside the brackets");
      base = make(since(base->span), std::move(index), children);
    } else if (accept(".")) {
      const Name name = expect_name("a name after '.'");
      base = make(since(base->span), Member{base, name}, {base});
    } else {
      return base;
    }
  }
}

Subscript Parser::parse_subscript() {
  Subscript subscript{.span = peek().span};
  const auto optional_bound = [&] { return at(":") || at(",") || at("]") ? nullptr : parse_expression(); };
  if (!at(":")) subscript.start = parse_expression();
  if (accept(":")) {
    subscript.is_slice = true;
    subscript.stop = optional_bound();
    if (accept(":")) subscript.step = optional_bound();
  }
  subscript.span = since(subscript.span);
  return subscript;
}

const Expr* Parser::parse_primary() {
  const Token& token = peek();
  if (failed_) return make(token.span, Invalid{});
  if (at("if")) return parse_conditional();
  if (accept("(")) {
    std::vector<const Expr*> elements = parse_expression_list(")");
    if (elements.empty()) fail(since(token.span), "expected a value inside the parentheses");
    size_t before_close = next_ - 1;
    while (!failed_ && tokens_[--before_close].kind == TokenKind::Newline) {
    }
    if (elements.size() == 1 && tokens_[before_close].text != ",") {
      return make(since(token.span), Parenthesised{elements[0]}, elements);
    }
    return make(since(token.span), Tuple{elements, true}, elements);
  }
  if (accept("[")) {
    const std::vector<const Expr*> elements = parse_expression_list("]");
    return make(since(token.span), List{elements}, elements);
  }
  if (at("asm") && peek_second().text == "(") {
    take();
    take();
    Asm node{.arguments = parse_expression_list(")")};
    if (accept("->")) node.result = parse_type();
    return make(since(token.span), node, node.arguments);
  }
  if (token.kind == TokenKind::String) {
    String string;
    while (peek().kind == TokenKind::String) string.pieces.push_back(take());
    return make(since(token.span), std::move(string));
  }
  if (token.kind == TokenKind::Name) return make(token.span, Reference{take().text});
  if (token.kind == TokenKind::Integer || token.kind == TokenKind::Float ||
      token.kind == TokenKind::Imaginary || at("true") || at("false")) {
    return make(token.span, Literal{take()});
  }
  fail_expected("a value");
  return make(token.span, Invalid{});
}

const Expr* Parser::parse_conditional() {
  const Span start = take().span;
  const Nested nested(*this);
  Conditional node{};
  node.condition = parse_expression();
  node.then = parse_branch_value();
  if (!accept_else()) fail_expected("'else', which an 'if' that gives a value needs");
  node.otherwise = at("if") ? parse_conditional() : parse_branch_value();
  return make(since(start), node, {node.condition, node.then, node.otherwise});
}

const Expr* Parser::parse_branch_value() {
  expect("{", "before the branch's value");
  const Nested nested(*this, /*skips_newlines=*/true);
  const Expr* value = parse_expression_or_tuple();
  expect("}", "after the branch's value");
  return value;
}

}  // namespace kirc::kir::syntax
