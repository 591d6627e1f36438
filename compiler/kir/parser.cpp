#include "compiler/kir/parser.h"

#include <algorithm>

#include "compiler/kir/parser_state.h"
#include "compiler/support/text.h"

namespace kirc::kir {
namespace syntax {
namespace {

// What a token from another language is written as.
constexpr auto habits = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"&&", "write 'and'"},
    {"||", "write 'or'"},
    {"!", "write 'not'"},
    {"?", "write 'if condition { a } else { b }'"},
    {"//", "a comment starts with '#'"},
    {"elif", "write 'else if'"},
    {"def", "a function starts with 'fn' or 'kernel'"},
    {"__global__", "a function starts with 'fn' or 'kernel'"},
    {"__device__", "a function starts with 'fn' or 'kernel'"},
    {"void", "a function starts with 'fn' or 'kernel'"},
    {"struct", "write 'record'"},
    {"if", "a choice is written as 'if c { a } else { b }'"},
    {"as", "a conversion is written as a call, such as f32(x)"},
});

std::string describe(const Token& token) {
  if (token.kind == TokenKind::Newline) return "the end of the line";
  return token.kind == TokenKind::End ? "the end of the file" : quote(token.text);
}

}  // namespace

Parser::Nested::Nested(Parser& parser, bool skips_newlines)
    : parser_(parser), outer_skips_newlines_(std::exchange(parser.skips_newlines_, skips_newlines)) {
  if (++parser.nesting_ > max_nesting) {
    parser.fail(parser.last_taken_, cat("this is nested more than ", max_nesting, " levels deep"));
  }
}

Parser::Nested::~Nested() {
  --parser_.nesting_;
  parser_.skips_newlines_ = outer_skips_newlines_;
}

const Token& Parser::peek() {
  if (skips_newlines_) skip_newlines();
  return tokens_[next_];
}

const Token& Parser::peek_second() { return peek().kind == TokenKind::End ? peek() : tokens_[next_ + 1]; }

const Token& Parser::take() {
  const Token& token = peek();
  if (token.kind != TokenKind::End) ++next_;
  last_taken_ = token.span;
  return token;
}

bool Parser::at(std::string_view text) { return !failed_ && peek().text == text; }

bool Parser::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

void Parser::expect(std::string_view text, std::string_view where) {
  if (!accept(text)) fail_expected(cat(quote(text), ' ', where));
}

Name Parser::expect_name(std::string_view what) {
  if (failed_ || peek().kind != TokenKind::Name) {
    fail_expected(what);
    return {"", peek().span};
  }
  const Token& token = take();
  return {token.text, token.span};
}

void Parser::skip_newlines() {
  while (!failed_ && tokens_[next_].kind == TokenKind::Newline) ++next_;
}

bool Parser::at_statement_end() { return at("\n") || at(";") || at("}") || peek().kind == TokenKind::End; }

void Parser::expect_statement_end() {
  if (!at_statement_end()) fail_expected("the end of the statement");
}

void Parser::fail(Span span, std::string message) {
  if (std::exchange(failed_, true)) return;
  ++failures_;
  if (tokens_[next_].kind != TokenKind::Invalid) reporter_.error(span, std::move(message));
}

void Parser::fail_expected(std::string_view what) {
  if (failed_) return;
  const Token& found = peek();
  std::string message = cat("expected ", what, ", found ", describe(found));
  const auto* habit = std::ranges::find(habits, found.text, [](const auto& row) { return row.first; });
  if (habit != habits.end()) {
    message += cat("; ", habit->second);
  } else if (what.starts_with("'{'") && found.text == ":") {
    message += "; a block goes in braces";
  } else if (what.starts_with("'{'") && found.text == "=") {
    message += "; '==' compares";
  } else {
    for (size_t at = next_; at > 0 && tokens_[at - 1].kind != TokenKind::Newline; --at) {
      if (tokens_[at - 1].text != "//") continue;
      message += "; '//' divides, and a comment starts with '#'";
      break;
    }
  }
  // A bracket left open is noticed on a later line, but the mistake is where the line ended.
  const bool line_ended = next_ > 0 && tokens_[next_ - 1].kind == TokenKind::Newline && skips_newlines_;
  fail(line_ended ? Span{last_taken_.file, last_taken_.end, last_taken_.end} : found.span,
       std::move(message));
}

// Skips the statement that starts at `first_token`, with the blocks that it opens.
void Parser::recover(size_t first_token) {
  size_t failed_at = next_;
  while (failed_at > first_token && tokens_[failed_at - 1].kind == TokenKind::Newline) --failed_at;
  int braces = 0;
  int brackets = 0;
  for (next_ = first_token; tokens_[next_].kind != TokenKind::End; ++next_) {
    const std::string_view text = tokens_[next_].text;
    if (text == "{") ++braces;
    if (text == "}" && --braces < 0) break;
    brackets += static_cast<int>(text == "(" || text == "[") - static_cast<int>(text == ")" || text == "]");
    if (next_ < failed_at || braces > 0 || text != "\n") continue;
    const std::string_view before = next_ > 0 ? tokens_[next_ - 1].text : "";
    const bool list_continues = brackets > 0 && (before == "," || before == "(" || before == "[");
    if (!list_continues) break;
  }
  failed_ = false;
}

const Expr* Parser::parse_whole_expression() {
  const Expr* value = parse_expression();
  if (peek().kind != TokenKind::End) fail_expected("the end of the value");
  return failed_ ? make(value->span, Invalid{}) : value;
}

std::optional<TypeExpr> Parser::parse_whole_type() {
  TypeExpr type = parse_type();
  if (peek().kind != TokenKind::End) fail_expected("the end of the type");
  return failed_ ? std::nullopt : std::optional(std::move(type));
}

}  // namespace syntax

std::unique_ptr<syntax::File> parse_file(SourceMap& sources, FileId file, Reporter& reporter) {
  Tokens lexed = lex(sources, file, reporter);
  auto tree = std::make_unique<syntax::File>();
  tree->id = file;
  tree->comments = std::move(lexed.comments);
  syntax::Parser(std::move(lexed.tokens), *tree, reporter).parse_items();
  return tree;
}

const syntax::Expr* parse_expression(SourceMap& sources, FileId file, syntax::File& owner,
                                     Reporter& reporter) {
  return syntax::Parser(lex(sources, file, reporter).tokens, owner, reporter).parse_whole_expression();
}

std::optional<syntax::TypeExpr> parse_type(SourceMap& sources, FileId file, syntax::File& owner,
                                           Reporter& reporter) {
  return syntax::Parser(lex(sources, file, reporter).tokens, owner, reporter).parse_whole_type();
}

}  // namespace kirc::kir
