#include "tests/random/index_generator.h"

#include <random>
#include <vector>

#include "compiler/support/text.h"

namespace kirc::test {
namespace {

// An i64 expression whose magnitude is below 2^bits, so that overflow can be avoided.
struct Number {
  std::string text;
  int bits;
};

constexpr int most_bits = 61;
constexpr int small_bits = 12;

// The order in which C++ evaluates arguments varies, so each random choice is made in a statement of its own.
class IndexGenerator {
 public:
  explicit IndexGenerator(uint64_t seed) : random_(seed) {}

  std::string run() && {
    line(
        "kernel random(table: i32[:, ::1], line: i32[:], own: i32[:, ::1], twin: i32[:, ::1], n: i64, m: "
        "i64, k: i32, wide: i32[::1], out: u64[::1]) {");
    line("let me = (grid.z * gridsize.y + grid.y) * gridsize.x + grid.x");
    line("let t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x");
    line("var hash = u64(0)");
    line("var total: f32 = 1");
    line("local scratch: i64[4]");
    line("scratch[:] = 0");
    for (const char* name : {"me", "t", "grid.x", "grid.y", "threadIdx.x", "threadIdx.y", "blockIdx.x",
                             "blockDim.x", "gridsize.x", "gridDim.x", "table.shape[0]", "table.shape[1]",
                             "table.size", "line.size", "line.strides[0]"})
      numbers_.push_back({name, small_bits});
    numbers_.insert(numbers_.end(), {{"n", index_argument_bits}, {"m", index_argument_bits}, {"i64(k)", 32}});
    const bool exchanges = below(3) == 0;
    if (!exchanges && below(2) == 0) line(cat("if ", condition(1), " and me % 5 == 0 { return }"));
    for (uint64_t count = 2 + below(4); count > 0; --count)
      exchanges&& below(3) == 0 ? exchange() : statement(3);
    line("out[me] = hash + u64(scratch[t % 4]) + if isnan(total) { 1 } else { u64(total.view(u32)) }");
    line("}");
    return std::move(out_);
  }

 private:
  uint64_t below(uint64_t limit) { return random_() % limit; }
  std::string pick(std::initializer_list<const char*> items) { return items.begin()[below(items.size())]; }
  std::string fresh() { return cat('v', names_++); }
  void line(const std::string& text) { out_ += text + '\n'; }
  void mix_in(const std::string& value) {
    line(cat("hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + u64(", value, ')'));
  }

  Number literal() {
    if (below(4) != 0) return {cat("i64(", static_cast<int>(below(20)) - 4, ')'), 5};
    const int power = 29 + static_cast<int>(below(4));
    const int64_t near = (int64_t{1} << power) + static_cast<int64_t>(below(5)) - 2;
    return {cat("i64(", below(3) == 0 ? -near : near, ')'), power + 1};
  }

  Number number(int depth) {
    if (depth <= 0) {
      if (below(4) == 0) return literal();
      // The latest ones are the loops' counters.
      return numbers_[numbers_.size() - 1 - below(below(2) == 0 ? 4 : numbers_.size())];
    }
    const Number a = number(depth - 1);
    const Number b = number(static_cast<int>(below(depth)));
    const int wider = std::max(a.bits, b.bits);
    const int shift = static_cast<int>(below(below(2) == 0 ? 5 : 34));
    Number made = a;
    switch (below(14)) {
      case 0:
      case 1:
      case 2: made = {cat('(', a.text, pick({" + ", " - "}), b.text, ')'), wider + 1}; break;
      case 3:
      case 4: made = {cat('(', a.text, " * ", b.text, ')'), a.bits + b.bits}; break;
      case 5: made = {cat('(', a.text, " // ", b.text, ')'), a.bits + 1}; break;
      case 6:
      case 7: made = {cat('(', a.text, " % ", b.text, ')'), b.bits}; break;
      case 8: made = {cat('(', a.text, " >> ", shift, ')'), a.bits}; break;
      case 9: made = {cat('(', a.text, " * ", int64_t{1} << shift, ')'), a.bits + shift}; break;
      case 10: made = {cat(pick({"min(", "max("}), a.text, ", ", b.text, ')'), wider}; break;
      case 11: made = {cat('(', a.text, pick({" & ", " | ", " ^ "}), b.text, ')'), wider + 1}; break;
      case 12:
        made = {cat("(if ", condition(depth - 1), " { ", a.text, " } else { ", b.text, " })"), wider};
        break;
      default: made = {cat(pick({"i64(i32(", "i64(u32(", "i64(i8("}), a.text, "))"), 33};
    }
    return made.bits <= most_bits ? made : a;
  }

  std::string condition(int depth) {
    if (depth > 0 && below(3) == 0) {
      const std::string left = condition(depth - 1);
      const std::string op = pick({" and ", " or "});
      return cat('(', left, op, condition(depth - 1), ')');
    }
    const std::string left = number(depth).text;
    const std::string op = pick({" < ", " <= ", " > ", " >= ", " == ", " != "});
    const std::string right = number(0).text;
    return below(6) == 0 ? cat("u64(", left, ')', op, "u64(", right, ')') : cat(left, op, right);
  }

  // In bounds, perhaps from the end.
  std::string wrapped(const std::string& extent) {
    const std::string index = number(2).text;
    return cat(index, " % ", extent, below(3) == 0 ? cat(" - ", extent) : "");
  }

  std::string element() {
    if (below(2) == 0) return cat("line[", wrapped("line.size"), ']');
    const std::string first = wrapped("table.shape[0]");
    return cat("table[", first, ", ", wrapped("table.shape[1]"), ']');
  }

  void declare(const Number& value) {
    const std::string name = fresh();
    line(cat("let ", name, " = ", value.text));
    numbers_.push_back({name, value.bits});
    mix_in(name);
  }

  void block(const std::string& header, int depth, const std::vector<Number>& own,
             const std::string& first = {}, const std::string& last = {}) {
    line(header + " {");
    line(first);
    const size_t outer = numbers_.size();
    numbers_.insert(numbers_.end(), own.begin(), own.end());
    for (uint64_t count = below(3); count > 0; --count) statement(depth - 1);
    numbers_.resize(outer);
    line(last);
    line("}");
  }

  // Beside its counter, a loop has a variable that changes in each round.
  void loop(int depth) {
    constexpr int most_rounds_bits = 8;
    const Number start = number(1);
    const Number gain = number(0);
    const std::string follower = fresh();
    const int follower_bits = std::max(start.bits, gain.bits + most_rounds_bits) + 1;
    if (follower_bits > most_bits) return;
    line(cat("var ", follower, " = ", start.text));
    std::string change = cat(follower, pick({" += ", " += ", " -= ", " = "}), gain.text);
    if (below(6) == 0) change = follower + pick({" //= 2", " >>= 1", " //= 3"});
    if (below(3) == 0) change = cat("if ", condition(0), " { ", change, " }");

    const std::string name = fresh();
    Number counter{name, small_bits};
    std::string range;
    std::string first;
    switch (below(6)) {
      case 0:
        range = "table.shape[1]", first = cat("total += f32(table[me % table.shape[0], ", name, "])");
        break;
      case 1:
        range = "table.shape[0]", first = cat("total += f32(table[", name, ", grid.x % table.shape[1]])");
        break;
      case 2:
        range = "threadIdx.x, line.size, blockDim.x", first = cat("total += 3 / sqrt(f32(line[", name, "]))");
        break;
      case 3: range = pick({"-1, 2", "4", "5, 0, -2"}); break;
      default: {
        const Number from = number(1);
        const std::string length = number(1).text;
        const std::string step = pick({"1", "1", "3", "-1", "-4", "1073741824", "blockDim.x"});
        if (from.bits >= most_bits) return;
        counter.bits = std::max(from.bits, 34) + 1;
        range = cat(from.text, ", ", from.text, " + ", length, " % 7 * ", step, ", ", step);
      }
    }
    block(cat("for ", name, " in range(", range, ')'), depth, {{follower, follower_bits}, counter}, first,
          cat(below(8) == 0 ? cat("if ", name, " % 5 == 3 { break }\n") : "", change));
    numbers_.push_back({follower, follower_bits});
    mix_in(follower);
  }

  // Accesses whose addresses have much in common, as the backend likes to merge. Narrow indices wrap.
  void neighbours() {
    const std::string start = fresh();
    const std::string source = number(1).text;
    line(cat("let ", start, " = ", source,
             pick({" & 127", " & 126", " & 124", " & 3", " % 128", " % 4 + 124"})));
    const std::string narrow = pick({"i8", "u8", "i32", "i64", "i64"});
    const bool writes = below(3) == 0;
    for (uint64_t count = 2 + below(5); count > 0; --count) {
      const std::string step = pick({" + ", " + ", " + ", " - ", " ^ ", " | "});
      const std::string inner = below(2) == 0 ? start : cat(start, step, below(6));
      const std::string factor = pick({"1", "1", "2"});
      const std::string index = cat(factor, " * i64(", narrow, '(', inner, ")) + ", below(4));
      if (below(3) == 0) mix_in(inner);
      if (writes)
        line(cat("own[me, (", start, " & 1) * ", factor, " + ", 4 + below(2), "] = wide[", index, " + 256]"));
      else
        mix_in(cat("wide[", index, " + 256]"));
    }
    line("if table.shape[0] > 2 and table.shape[1] > 1 {");
    for (int at = 0; at < 6; ++at) {
      if (below(5) != 0) mix_in(cat("table[", at / 2, ", ", at % 2, ']'));
    }
    line("}");
  }

  void statement(int depth) {
    if (below(8) == 0) return neighbours();
    switch (below(depth > 0 ? 11 : 7)) {
      case 0:
      case 1: return declare(number(3));
      case 2: return declare({cat("i64(", element(), ')'), 32});
      case 3: {
        const std::string row = number(1).text;
        const std::string column = number(1).text;
        return line(cat("if 0 <= ", row, " < table.shape[0] and -1 <= ", column,
                        " < table.shape[1] { hash += u64(table[", row, ", ", column, "]) }"));
      }
      case 4: {
        const std::string written = pick({"own", "twin"});
        const std::string index = below(2) == 0 ? "1" : wrapped(cat(index_row_length));
        line(cat(written, "[me, ", index, "] ^= i32(", number(1).text, ')'));
        return mix_in(pick({"own[me, 1]", "twin[me, 1]"}));
      }
      case 5: {
        const std::string index = wrapped("4");
        return line(cat("scratch[", index, "] = ", number(1).text));
      }
      case 6: return line(cat("total = total / f32(", number(1).text, " | 1) + sqrt(abs(total) + 2)"));
      case 7:
      case 8: return block("if " + condition(1), depth, {});
      default: return loop(depth);
    }
  }

  // Through shared memory, or through the rows of the block's other threads.
  void exchange() {
    const std::string other = wrapped("(blockDim.x * blockDim.y)");
    const std::string value = number(2).text;
    const std::string name = fresh();
    const bool is_shared = below(2) == 0;
    if (is_shared) line(cat("shared ", name, ": i32[256]"));
    line(cat(is_shared ? name + "[t]" : "own[me, 2]", " = i32(", value, ')'));
    line("syncthreads()");
    line(cat("let from_", name, " = (", other, ") % (blockDim.x * blockDim.y)"));
    if (!is_shared) {  // each may read what the other wrote, if the two arrays are one
      line(cat("let row_", name, " = (grid.z * gridsize.y + grid.y - threadIdx.y + from_", name,
               " // blockDim.x) * gridsize.x + grid.x - threadIdx.x + from_", name, " % blockDim.x"));
      line(cat("twin[me, 3] = own[row_", name, ", 2]"));
    }
    declare({is_shared ? cat("i64(", name, "[from_", name, "])")
                       : cat("i64(twin[row_", name, ", 2]) + i64(own[me, 3])"),
             33});
    line("syncthreads()");
  }

  std::mt19937_64 random_;
  std::string out_;
  int names_ = 0;
  std::vector<Number> numbers_;
};

}  // namespace

std::string generate_index_program(uint64_t seed) { return IndexGenerator(seed).run(); }

}  // namespace kirc::test
