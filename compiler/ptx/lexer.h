// PTX text to tokens.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "kirc/compile.h"

namespace kirc::ptx {

// `ld.global.f32` is a name and two modifiers, and so is a directive: `.reg` is a modifier.
enum class TokenKind : uint8_t { Name, Modifier, Number, String, Punctuation, End };

constexpr int32_t no_symbol = -1;

struct Token {
  std::string_view text;
  int32_t symbol = no_symbol;  // what a name stands for, once the reader has found it
  TokenKind kind = TokenKind::End;
  bool starts_line = false;
};

// The source has been through decode_text. The last token is End. They point into the source.
Result<std::vector<Token>> tokenise(const Source& source);

// PTX as it was saved, for ptxas or the driver. They refuse a byte-order mark, and all else beyond ASCII even
// in a comment.
Result<std::string> to_ascii(const Source& source);

// By its name, or else by its first word.
bool is_ptx(const Source& source);

// `at` points into the source.
Error error_at(const Source& source, std::string_view at, std::string message);

// Decimal or hexadecimal; 0 for anything else.
int64_t integer_of(const Token& token);

}  // namespace kirc::ptx
