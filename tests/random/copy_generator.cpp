#include "tests/random/copy_generator.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "compiler/support/text.h"

namespace kirc::test {
namespace {

// Each area starts as a third of `words`, and ends there.
struct Area {
  std::string_view in_kir;
  std::string_view in_ir;
  std::string_view pointer;
};

constexpr std::array<Area, 3> areas{
    {{"words", "%words", "ptr"}, {"own", "%own", "ptr"}, {"common", "@common", "ptr addrspace(3)"}}};

// In words. LLVM copies 128 bytes or more in a loop, KIR more than 256, and LLVM's optimiser takes arrays of
// up to 1,024 elements apart, but not vectors.
constexpr std::array record_sizes{8, 32, 33, 65, 257, 257, 300};

// The order in which C++ evaluates arguments varies, so each random choice is made in a statement of its own.
class CopyGenerator {
 public:
  explicit CopyGenerator(uint64_t seed) : random_(seed), size_(record_sizes[below(record_sizes.size())]) {
    type_ = size_ > 256 ? cat('[', 4 * size_, " x i8]") : cat('<', size_, " x i32>");
    if (size_ < 64 && below(2) == 0) type_ = cat("{ i32, [", size_ - 1, " x i32] }");
    memory_.resize(areas.size() * area_size());
    std::iota(memory_.begin(), memory_.end(), 0);
  }

  CopyProgram run() && {
    CopyProgram program{.before = memory_};
    begin();
    for (int count = 2 + below(4); count > 0; --count) step();
    while (!held_.empty()) put_one_back();
    end();
    program.kir = std::move(kir_);
    program.ir = std::move(ir_);
    program.after = std::move(memory_);
    return program;
  }

 private:
  struct Place {
    int area;
    int start;
    bool is_hidden;
  };
  struct Held {
    std::string name;
    std::vector<int32_t> words;
  };

  int below(uint64_t limit) { return static_cast<int>(random_() % limit); }
  int area_size() const { return 3 * size_; }
  std::string fresh() { return cat('v', names_++); }
  void kir(const std::string& line) { kir_ += cat("  ", line, '\n'); }
  void ir(const std::string& line) { ir_ += cat("  ", line, '\n'); }

  Place any_place() {
    const int area = std::max(below(4) - 1, 0);
    const int start = below(2) == 0 ? size_ * below(3) : below((2 * size_) + 1);
    return {area, start, below(2) == 0};
  }

  Place place_near(const Place& other) {
    if (below(2) == 0) return any_place();
    const int start = std::clamp(other.start + below(9) - 4, 0, 2 * size_);
    return {other.area, start, below(2) == 0};
  }

  auto words_at(const Place& place) {
    return memory_.begin() + (ptrdiff_t{place.area} * area_size()) + place.start;
  }
  std::vector<int32_t> read(const Place& place) { return {words_at(place), words_at(place) + size_}; }

  std::string kir_record(const Place& place, std::string_view index = "0") const {
    return cat(areas[place.area].in_kir, '[', place.start, place.is_hidden ? " + zero" : "", ":][:", size_,
               "].view(Row)[", index, ']');
  }

  // With its type.
  std::string ir_address(const Place& place) {
    const Area& area = areas[place.area];
    const std::string name = '%' + fresh();
    ir(cat(name, ".at = add i64 ", place.start, place.is_hidden ? ", %zero" : ", 0"));
    ir(cat(name, " = getelementptr i32, ", area.pointer, ' ', area.in_ir, ", i64 ", name, ".at"));
    return cat(area.pointer, ' ', name);
  }

  Held load(const Place& place) {
    const std::string address = ir_address(place);
    Held value{fresh(), read(place)};
    ir(cat('%', value.name, " = load ", type_, ", ", address, ", align 4"));
    return value;
  }

  void store(const Place& place, const Held& value) {
    const std::string address = ir_address(place);
    ir(cat("store ", type_, " %", value.name, ", ", address, ", align 4"));
    std::ranges::copy(value.words, words_at(place));
  }

  void move(const Place& to, const Place& from, const std::string& bytes) {
    const std::string target = ir_address(to);
    const std::string source = ir_address(from);
    const auto space = [](const Place& place) { return place.area == 2 ? ".p3" : ".p0"; };
    ir(cat("call void @llvm.memmove", space(to), space(from), ".i64(", target, ", ", source, ", i64 ", bytes,
           ", i1 false)"));
  }

  // Changes one word of the record. It gives the KIR for that, whose value is 0.
  std::string poke(Place place) {
    place.start += below(size_);
    *words_at(place) = -names_;
    ir(cat("store i32 ", *words_at(place), ", ", ir_address(place)));
    return cat("poke(", areas[place.area].in_kir, ", ", place.start, ", ", *words_at(place), ')');
  }

  void put_one_back() {
    const Place to = any_place();
    kir(cat(kir_record(to), " = ", held_.back().name));
    store(to, held_.back());
    held_.pop_back();
  }

  void step() {
    const Place from = any_place();
    const Place to = place_near(from);
    switch (below(6)) {
      case 0:
        held_.push_back(load(from));
        return kir(cat("let ", held_.back().name, " = ", kir_record(from)));
      case 1: kir(cat(kir_record(to), " = ", kir_record(from))); return store(to, load(from));
      case 2: {
        const Held first = load(from);
        const Held second = load(to);
        store(from, second);
        store(to, first);
        return kir(
            cat(kir_record(from), ", ", kir_record(to), " = ", kir_record(to), ", ", kir_record(from)));
      }
      case 3: {  // finding the place changes the value, which has been read by then
        const Held value = load(from);
        kir(cat(kir_record(to, poke(from)), " = ", kir_record(from)));
        return store(to, value);
      }
      case 4:
        move(to, from, below(2) == 0 ? "%bytes" : cat(4 * size_));
        std::ranges::copy(read(from), words_at(to));
        return kir(cat(kir_record(to), " = ", kir_record(from)));
      default: return held_.empty() ? kir("let " + fresh() + " = " + poke(from)) : put_one_back();
    }
  }

  void begin() {
    kir_ = cat("record Row { first: i32, rest: i32[", size_ - 2, "], last: i32 }\n\n",
               "fn poke(area: i32[::1], at: i64, value: i32) -> i64 {\n  area[at] = value\n  return 0\n}\n\n",
               copy_signature, " {\n");
    kir(cat("local own: i32[", area_size(), ']'));
    kir(cat("shared common: i32[", area_size(), ']'));
    ir_ = cat("@common = internal addrspace(3) global [", area_size(), " x i32] undef\n",
              "define ptx_kernel void @copies(ptr %meminfo, ptr %parent, i64 %size, i64 %item, ptr %words, "
              "i64 %extent, i64 %stride, i64 %zero) {\n");
    ir(cat("%own = alloca [", area_size(), " x i32]"));
    ir(cat("%bytes = add i64 %zero, ", 4 * size_));
    for (const int area : {1, 2}) {
      kir(cat("@unroll(1) for i in range(", area_size(), ") { ", areas[area].in_kir, "[i] = words[",
              area * area_size(), " + i] }"));
      move({area, 0, false}, {0, area * area_size(), false}, cat(4 * area_size()));
    }
  }

  void end() {
    for (const int area : {1, 2}) {
      kir(cat("@unroll(1) for i in range(", area_size(), ") { words[", area * area_size(),
              " + i] = ", areas[area].in_kir, "[i] }"));
      move({0, area * area_size(), false}, {area, 0, false}, cat(4 * area_size()));
    }
    kir_ += "}\n";
    ir_ += "  ret void\n}\n";
  }

  std::mt19937_64 random_;
  int size_;          // of a record
  std::string type_;  // of a record, in the IR
  std::vector<int32_t> memory_;
  std::vector<Held> held_;
  std::string kir_;
  std::string ir_;
  int names_ = 1;
};

}  // namespace

CopyProgram generate_copy_program(uint64_t seed) { return CopyGenerator(seed).run(); }

}  // namespace kirc::test
