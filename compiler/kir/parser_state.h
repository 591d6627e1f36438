// The parser's state, shared by the files that parse declarations, statements and expressions.
#pragma once

#include "compiler/kir/syntax.h"

namespace kirc::kir::syntax {

class Parser {
 public:
  // These bound the recursion of every later phase.
  static constexpr int max_nesting = 256;
  static constexpr int max_expression_depth = 1000;

  Parser(std::vector<Token> tokens, File& file, Reporter& reporter)
      : tokens_(std::move(tokens)), file_(file), reporter_(reporter) {}

  void parse_items();
  const Expr* parse_whole_expression();
  std::optional<TypeExpr> parse_whole_type();

 private:
  // Counts one level of nesting while it lives, and says whether newlines end a statement inside it.
  class Nested {
   public:
    Nested(Parser& parser, bool skips_newlines);
    explicit Nested(Parser& parser) : Nested(parser, parser.skips_newlines_) {}
    Nested(const Nested&) = delete;
    ~Nested();

   private:
    Parser& parser_;
    bool outer_skips_newlines_;
  };

  // parser.cpp: tokens and errors
  const Token& peek();
  const Token& peek_second();
  const Token& take();
  Span since(Span first) const { return first.through(last_taken_); }
  bool at(std::string_view text);
  bool accept(std::string_view text);
  void expect(std::string_view text, std::string_view where);
  Name expect_name(std::string_view what);
  void skip_newlines();
  bool at_statement_end();
  void expect_statement_end();
  void fail(Span span, std::string message);
  void fail_expected(std::string_view what);
  void recover(size_t first_token);

  // Items separated by commas, after the opening bracket and through `close`.
  template <class ParseItem>
  void parse_list(std::string_view close, ParseItem parse_item) {
    const Nested nested(*this, /*skips_newlines=*/true);
    while (!failed_ && !at(close)) {
      parse_item();
      if (!accept(",")) break;
    }
    expect(close, "or ','");
  }

  // parse_declarations.cpp
  bool at_item_start();
  void parse_item(Item& item);
  std::vector<Attribute> parse_attributes();
  void parse_function(Item& item, FunctionKind kind);
  std::vector<GenericParameter> parse_generic_parameters();
  Alias parse_alias();
  Import parse_import();
  Record parse_record();
  Rules parse_rules();
  Field parse_field(bool is_parameter);
  TypeExpr parse_type();
  TypeExpr parse_parameter_type();
  Axis parse_axis();

  // parse_statements.cpp
  Block parse_block();
  decltype(Stmt::node) parse_statement();
  Declare parse_declare(Storage storage);
  If parse_if();
  bool accept_else();
  Loop parse_loop(std::vector<Attribute> attributes);
  bool at_static_assert();
  Assert parse_assert(bool is_static = false);
  decltype(Stmt::node) parse_assignment_or_call();
  const Expr* parse_pattern();

  // parse_expressions.cpp
  const Expr* make(Span span, decltype(Expr::node) node, const std::vector<const Expr*>& children = {});
  const Expr* parse_expression(Precedence loosest = Precedence::Or);
  const Expr* parse_expression_or_tuple();
  std::vector<const Expr*> parse_expression_list(std::string_view close);
  const Expr* parse_argument();
  const Expr* parse_comparison(const Expr* first);
  const Expr* parse_prefix(Precedence loosest);
  const Expr* parse_postfix(const Expr* base);
  const Expr* parse_primary();
  const Expr* parse_conditional();
  const Expr* parse_branch_value();
  Subscript parse_subscript();

  std::vector<Token> tokens_;
  File& file_;
  Reporter& reporter_;
  size_t next_ = 0;
  Span last_taken_;
  int nesting_ = 0;
  bool skips_newlines_ = false;
  bool failed_ = false;  // from an error until recover(); meanwhile no token matches
  int failures_ = 0;
  std::optional<bool> declares_static_assert_;
  size_t unclosed_at_ = 0;  // the token at which a missing brace was last reported
};

}  // namespace kirc::kir::syntax
