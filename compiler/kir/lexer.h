// Text to tokens.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/support/reporter.h"

namespace kirc::kir {

enum class TokenKind : uint8_t {
  Name,
  Keyword,
  Symbol,
  Integer,  // also a character, such as 'a'
  Float,
  Imaginary,
  String,
  Newline,
  Invalid,  // already reported
  End,
};

struct Token {
  TokenKind kind;
  std::string_view text;
  Span span;
};

struct Tokens {
  std::vector<Token> tokens;  // the last one is End
  std::vector<Span> comments;
};

// Also records the file's #line directives in `sources`.
Tokens lex(SourceMap& sources, FileId file, Reporter& reporter);

// The value of text in single quotes; nothing unless it is one character.
std::optional<uint8_t> character_code(std::string_view quoted);

// The value of a String token.
std::string unescape(std::string_view quoted);

}  // namespace kirc::kir
