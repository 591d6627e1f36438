#include "tests/random/generator.h"

#include <random>
#include <utility>
#include <vector>

#include "compiler/support/text.h"

namespace kirc::test {
namespace {

using enum Scalar;

constexpr std::array integers{I8, I16, I32, I64, U8, U16, U32, U64};
constexpr std::array numbers{I8,  I16, I32, I32, I64, I64, U8,  U16, U32,
                             U32, U64, F32, F32, F32, F64, F64, F16, BF16};

bool is_float(Scalar type) { return type >= F16; }
bool is_signed(Scalar type) { return type >= I8 && type <= I64; }
std::string unsigned_name(Scalar type) { return cat('u', size_of(type) * 8); }

// The order in which C++ evaluates arguments varies, so each random choice is made in a statement of its own.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  RandomProgram run() && {
    for (uint64_t count = below(4); count > 0; --count) function();
    if (below(3) == 0) recursive_function();
    kernel();
    RandomProgram program{std::move(out_)};
    std::vector<std::string> ints;
    std::vector<std::string> floats;
    for (int at = 0; at < random_inputs; ++at) {
      const uint64_t shift = below(64);
      const auto any = static_cast<int64_t>(random_()) >> shift;
      ints.push_back(below(3) == 0
                         ? pick({"0", "1", "-1", "-128", "2147483647", "-2147483648", "-9223372036854775808"})
                         : cat(any));
      const std::string special =
          pick({"0", "-0", "inf", "-inf", "nan", "1e-42", "1e300", "2147483648", "0.5", "65519.9"});
      floats.push_back(below(5) == 0 ? special : cat(any % 100000, "e-3"));
    }
    program.ints = cat('[', join(ints, ","), ']');
    program.floats = cat('[', join(floats, ","), ']');
    return program;
  }

 private:
  struct Variable {
    std::string name;
    Scalar type;
    bool is_assignable = false;
  };
  struct Array {
    std::string name;
    Scalar element;
    int extent;
    bool is_assignable = false;
  };
  struct Function {
    std::string name;
    Scalar result;
    std::vector<Scalar> parameters;
  };

  uint64_t below(uint64_t limit) { return random_() % limit; }
  template <class Items>
  auto pick(const Items& items) {
    return items[below(items.size())];
  }
  std::string pick(std::initializer_list<const char*> items) { return items.begin()[below(items.size())]; }
  std::string fresh(char prefix) { return cat(prefix, names_++); }
  void line(const std::string& text) { out_ += cat(std::string(2 * indent_, ' '), text, '\n'); }

  std::string literal(Scalar type) {
    if (is_float(type))
      return cat(name_of(type), '(', pick({"0", "1", "-1", "0.5", "3", "-2.75", "0.1", "1000"}), ')');
    const uint64_t shift = below(2) == 0 ? 60 : below(64);
    return cat(name_of(type), '(', static_cast<int64_t>(random_()) >> shift, ')');
  }

  // Negative indices count from the end, so they are in bounds too.
  std::string element(const Array& array, int depth) {
    const std::string index = expression(pick(integers), depth - 1);
    return below(2) == 0 ? cat(array.name, '[', index, " % ", array.extent, ']')
                         : cat(array.name, "[i32(", index, " % ", array.extent, ") - ", array.extent, ']');
  }

  std::string leaf(Scalar type) {
    if (below(5) == 0) return literal(type);
    const Variable variable = pick(variables_);
    return variable.type == type ? variable.name : cat(name_of(type), '(', variable.name, ')');
  }

  std::string condition(int depth) {
    if (depth > 0 && below(3) == 0) {
      const std::string left = condition(depth - 1);
      const std::string op = pick({" and ", " or ", " and not ", " != "});
      return cat('(', left, op, condition(depth - 1), ')');
    }
    const Scalar type = pick(numbers);
    std::string chain = expression(type, depth - 1);
    for (uint64_t links = below(5) == 0 ? 2 : 1; links > 0; --links) {
      chain += pick({" < ", " <= ", " > ", " >= ", " == ", " != "});
      chain += expression(type, depth - 1);
    }
    return cat('(', chain, ')');
  }

  std::string integer_operation(Scalar type, const std::string& a, const std::string& b, int depth) {
    const std::string_view name = name_of(type);
    const std::string wrapping = pick({" + ", " - ", " * "});
    switch (below(9)) {
      case 0: return cat('(', a, pick({" & ", " | ", " ^ "}), b, ')');
      case 1: return cat("((", a, is_signed(type) ? " >> 1" : "", ") // ", b, ')');
      case 2: return cat('(', a, " % ", b, ')');
      case 3: {
        const std::string op = pick({" << ", " >> "});
        return cat('(', a, op, "u8(", expression(pick(integers), depth - 1), ") % 70)");
      }
      case 4: return cat(pick({"popc(", "clz(", "brev(", "(~"}), a, ')');
      case 5:  // small enough not to overflow
        return cat("((", a, " >> ", size_of(type) * 4 + 1, ')', wrapping, '(', b, " % ", 1 << size_of(type),
                   "))");
      default:
        return cat(name, '(', unsigned_name(type), '(', a, ')', wrapping, unsigned_name(type), '(', b, "))");
    }
  }

  std::string float_operation(Scalar type, const std::string& a, const std::string& b, int depth) {
    switch (below(8)) {
      case 0: return cat(pick({"sqrt(", "abs(", "floor(", "ceil(", "trunc(", "round(", "(-"}), a, ')');
      case 1: return cat("fma(", a, ", ", b, ", ", expression(type, depth - 1), ')');
      case 2: return cat('(', a, " ** ", 2 + below(3), ')');
      default: return cat('(', a, pick({" + ", " - ", " * ", " * ", " / "}), b, ')');
    }
  }

  std::string expression(Scalar type, int depth) {
    if (depth <= 0) return leaf(type);
    const uint64_t choice = below(12);
    if (choice == 0) return cat(name_of(type), '(', expression(pick(numbers), depth - 1), ')');
    if (choice == 1) return cat(name_of(type), condition(depth - 1));
    if (choice == 2 && !arrays_.empty()) return cat(name_of(type), '(', element(pick(arrays_), depth), ')');
    if (choice == 3 && !functions_.empty()) {
      const Function callee = pick(functions_);
      return cat(name_of(type), '(', callee.name, '(',
                 join(callee.parameters, ", ", [&](Scalar of) { return expression(of, depth - 2); }), "))");
    }
    const std::string a = expression(type, depth - 1);
    const std::string b = expression(type, depth - 1 - static_cast<int>(below(2)));
    if (choice == 4) return cat("(if ", condition(depth - 1), " { ", a, " } else { ", b, " })");
    if (choice == 5) return cat(pick({"min(", "max("}), a, ", ", b, ')');
    return is_float(type) ? float_operation(type, a, b, depth) : integer_operation(type, a, b, depth);
  }

  void declare(Scalar type, const std::string& value) {
    line(cat("var ", variables_.emplace_back(Variable{fresh('v'), type, true}).name, " = ", value));
  }

  // Every NaN counts as one value: devices differ in the bits that they give it.
  void mix_in(const std::string& value, Scalar type) {
    const std::string bits = is_float(type)
                                 ? cat("if isnan(", value, ") { 1 } else { f64(", value, ").view(u64) }")
                                 : cat("u64(", value, ')');
    line(cat("hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + (", bits, ')'));
  }

  void block(const std::string& header, int depth, const std::vector<Variable>& own = {},
             const std::string& first_line = {}) {
    line(header + " {");
    ++indent_;
    if (!first_line.empty()) line(first_line);
    const size_t outer = variables_.size();
    variables_.insert(variables_.end(), own.begin(), own.end());
    for (uint64_t count = 1 + below(3); count > 0; --count) statement(depth - 1);
    for (; variables_.size() > outer; variables_.pop_back())
      mix_in(variables_.back().name, variables_.back().type);
    --indent_;
    line("}");
  }

  void loop(int depth) {
    const std::string label = labels_.emplace_back(fresh('l'));
    const Variable counter{fresh('k'), pick(integers)};
    const std::string start = expression(counter.type, 1);
    const std::string stop = expression(counter.type, 1);
    const std::string step =
        is_signed(counter.type) ? pick({"1", "2", "3", "-1", "-2"}) : pick({"1", "1", "2", "5"});
    if (below(4) == 0) {
      line(cat("var ", counter.name, " = ", start, " % 50"));
      // Counting down comes first, so that `continue` cannot skip it.
      block(cat(label, ": while ", counter.name, " > 0"), depth, {counter}, counter.name + " //= 3");
    } else {
      block(cat(below(6) == 0 ? "@unroll(2) " : "", label, ": for ", counter.name, " in range(", start,
                " % 7, ", stop, " % 9, ", step, ')'),
            depth, {counter});
    }
    labels_.pop_back();
  }

  void statement(int depth) {
    const uint64_t choice = below(depth > 0 ? 10 : 6);
    const Scalar type = pick(numbers);
    if (choice <= 1) return declare(type, expression(type, 3));
    if (choice == 2 && !arrays_.empty()) {
      const Array array = pick(arrays_);
      const std::string target = element(array, 2);
      if (array.is_assignable) return line(cat(target, " = ", expression(array.element, 2)));
    }
    if (choice == 3 && !labels_.empty()) {
      const std::string test = condition(1);
      const std::string jump = pick({"break ", "continue "});
      return line(cat("if ", test, " { ", jump, pick(labels_), " }"));
    }
    if (choice <= 5) {
      const Variable variable = pick(variables_);
      if (!variable.is_assignable) return declare(type, expression(type, 2));
      const std::string op =
          is_float(variable.type) ? pick({" = ", " += ", " -= "}) : pick({" = ", " ^= ", " |= "});
      return line(cat(variable.name, op, expression(variable.type, 3)));
    }
    if (choice <= 7) return loop(depth);
    block("if " + condition(2), depth);
    if (below(3) == 0) block("else if " + condition(1), depth);
    if (below(2) == 0) block("else", depth);
  }

  void function() {
    Function made{fresh('g'), pick(numbers)};
    variables_.clear();
    for (uint64_t count = 1 + below(3); count > 0; --count)
      variables_.push_back({fresh('p'), made.parameters.emplace_back(pick(numbers))});
    if (below(3) == 0) line("@noinline");
    line(cat(
        "fn ", made.name, '(',
        join(variables_, ", ", [](const Variable& own) { return cat(own.name, ": ", name_of(own.type)); }),
        ") -> ", name_of(made.result), " {"));
    ++indent_;
    line("var hash = u64(1)");
    statement(1);
    const std::string test = condition(1);
    line(cat("if ", test, " { return ", name_of(made.result), "(hash >> 57) }"));
    line("return " + expression(made.result, 3));
    --indent_;
    line("}\n");
    functions_.push_back(made);
  }

  // Each call has a local array of its own, which must outlast the calls below it. The stack stays small,
  // because the driver cannot size it for a kernel that recurs.
  void recursive_function() {
    const Scalar type = pick(numbers);
    const Function made{fresh('r'), type, {U8, type}};
    const Array kept{fresh('t'), type, 3, true};
    variables_ = {{"depth", U8}, {"given", type}};
    line(cat("fn ", made.name, "(depth: u8, given: ", name_of(type), ") -> ", name_of(type), " {"));
    ++indent_;
    line(cat("local ", kept.name, ": ", name_of(type), '[', kept.extent, ']'));
    line(cat(kept.name, "[:] = given"));
    // Calls of other functions would multiply the depth.
    const std::vector<Function> others = std::exchange(functions_, {});
    arrays_ = {kept};
    const std::string target = element(kept, 2);
    line(cat(target, " = ", expression(type, 2)));
    line(cat("if depth % 3 == 0 { return ", element(kept, 1), " }"));
    for (uint64_t calls = 1 + below(2); calls > 0; --calls) {
      const std::string place = element(kept, 1);
      line(cat(place, " = ", made.name, "(depth % 3 - 1, ", expression(type, 1), ')'));
    }
    const std::string first = element(kept, 1);
    line(cat("return max(", first, ", ", expression(type, 2), ')'));
    --indent_;
    line("}\n");
    arrays_.clear();
    functions_ = others;
    functions_.push_back(made);
  }

  // Only where all threads are: outside every loop and branch.
  void exchange() {
    const Scalar type = pick(numbers);
    const std::string value = expression(type, 2);
    switch (below(6)) {
      case 0: {
        const std::string shuffle = pick({"shfl_sync", "shfl_xor_sync", "shfl_up_sync", "shfl_down_sync"});
        return declare(type, cat(shuffle, "(0xFFFFFFFF, ", value, ", ", expression(U8, 1), " % 32)"));
      }
      case 1: return declare(U32, cat("ballot_sync(0xFFFFFFFF, ", condition(1), ')'));
      case 2: return declare(I32, cat("syncthreads_count(", condition(1), ')'));
      case 3: {
        const uint64_t which = below(4);  // each total has one operation, so the order does not matter
        return line(cat(std::array{"atomic_add", "atomic_max", "atomic_xor", "atomic_or"}[which], "(totals[",
                        which, "], u32(", value, "))"));
      }
      default:
        const std::string name = arrays_.emplace_back(Array{fresh('s'), type, random_threads}).name;
        line(cat("shared ", name, ": ", name_of(type), '[', random_threads, ']'));
        line(cat(name, "[threadIdx.x] = ", value));
        line("syncthreads()");
        const std::string other = element(arrays_.back(), 2);
        line(cat("let ", variables_.emplace_back(Variable{fresh('v'), type}).name, " = ", other));
        line("syncthreads()");
        line(cat(name, "[-1 - threadIdx.x] = ", variables_.back().name));
        line("syncthreads()");
    }
  }

  void kernel() {
    const std::string_view promise = below(2) == 0 ? "restrict " : "";
    if (below(2) == 0) line(cat("@block(", random_threads, ')'));
    line(cat("kernel random(", promise, "ints: i64[:], ", promise, "floats: f64[::1], ", promise,
             "out: u64[:, ::1], totals: u32[::1]) {"));
    ++indent_;
    line("var hash = u64(0)");
    variables_ = {{"threadIdx.x", I64}};
    for (int at = 0; at < 5; ++at) {
      const Scalar type = pick(numbers);
      declare(type, cat(name_of(type), is_float(type) ? "(floats" : "(ints", "[(grid.x // ", at + 1, " + ",
                        at, ") % ", random_inputs, "])"));
    }
    const Scalar element = pick(numbers);
    line(cat("local scratch: ", name_of(element), "[5]"));
    line("scratch[:] = " + expression(element, 1));
    arrays_ = {{"ints", I64, random_inputs}, {"floats", F64, random_inputs}, {"scratch", element, 5, true}};
    for (uint64_t count = 4 + below(4); count > 0; --count) below(3) == 0 ? exchange() : statement(2);
    for (const Variable& variable : variables_) mix_in(variable.name, variable.type);
    mix_in("scratch[threadIdx.x % 5]", element);
    line("out[blockIdx.x, threadIdx.x] = hash");
    --indent_;
    line("}");
  }

  std::mt19937_64 random_;
  std::string out_;
  size_t indent_ = 0;
  int names_ = 0;
  std::vector<Variable> variables_;
  std::vector<Array> arrays_;
  std::vector<Function> functions_;
  std::vector<std::string> labels_;
};

}  // namespace

RandomProgram generate_program(uint64_t seed) { return Generator(seed).run(); }

}  // namespace kirc::test
