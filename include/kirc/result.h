// Diagnostics, and the result type that carries them. The library never exits, aborts or prints.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#define KIRC_API __attribute__((visibility("default")))

namespace kirc {

enum class Severity : uint8_t { Error, Warning, Remark, Note };

struct Diagnostic {
  Severity severity = Severity::Error;
  std::string message;
  std::string file;  // empty when the message is about no source text
  int line = 0;      // from 1; 0 when unknown
  int column = 0;    // from 1, in characters; 0 when unknown
  int length = 0;    // characters to underline
  std::string source_line;
};

// `file:line:column: error: message`, then the source line and a caret.
KIRC_API std::string render(const Diagnostic& diagnostic, bool colour = false);

enum class ErrorKind : uint8_t {
  Input,        // the program, its data or its arguments
  Option,       // an option's value
  Environment,  // a missing or broken driver, toolkit or file
  Device,       // a failure while a kernel ran
  Internal,     // a fault in kirc
};

struct KIRC_API Error {
  ErrorKind kind;
  bool does_not_suit = false;           // nothing went wrong: this variant is not for this kernel
  std::vector<Diagnostic> diagnostics;  // a note follows the diagnostic that it explains

  Error(ErrorKind kind, std::string message);
  Error(ErrorKind kind, std::vector<Diagnostic> diagnostics);

  Error&& note(std::string message) &&;
  std::string text(bool colour = false) const;
};

// The library never throws it. or_throw() does, in the caller's own code.
struct Exception : std::runtime_error {
  explicit Exception(Error cause) : std::runtime_error(cause.text()), error(std::move(cause)) {}
  Error error;
};

template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

  T or_throw() && {
    if (!*this) throw Exception(error());
    return *std::move(*this);
  }

 private:
  std::variant<T, Error> state_;
};

// The result of an operation that gives no value.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  const Error& error() const { return std::get<1>(state_); }

  void or_throw() const {
    if (!*this) throw Exception(error());
  }

 private:
  std::variant<std::monostate, Error> state_;
};

}  // namespace kirc
