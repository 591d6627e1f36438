// What can be known about a launch. Every fact is a bound on one quantity, such as `x.shape[0]` or
// `blockDim.x`. The compiler reads facts as promises; the runtime measures each launch and compares.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <limits>
#include <span>

#include "compiler/abi/slots.h"

namespace kirc {

// Two such counts can be added in 32 bits.
constexpr int64_t small_count = int64_t{1} << 30;
constexpr int64_t widest_access_bytes = 16;

struct Quantity {
  enum class Kind : uint8_t {
    Block,     // blockDim
    Grid,      // gridDim
    Threads,   // gridsize
    Integer,   // an integer or bool argument; a u64 reads as an i64
    Size,      // the rest are of an array or record
    ItemSize,  //
    Extent,    //
    Stride,    // in bytes
    Address,   //
    Reach,     // how many bytes from that address its farthest byte lies
    Overlaps,  // with how many other arguments it shares addresses
  };

  Kind kind;
  std::string name;
  int index = 0;                // the axis for the first three kinds, else the number of a slot
  int array = -1;               // in Quantities::arrays
  Scalar scalar = Scalar::I64;  // of an Integer
};

struct ArrayQuantities {
  std::string name;
  abi::ArraySlots slots;
  int64_t item_size;
  Layout layout;
  size_t address;  // the index of that quantity; its reach and overlaps follow
};

// One value for each quantity.
using Measurement = llvm::SmallVector<int64_t, 64>;

// The quantities of one kernel's launches.
struct Quantities {
  explicit Quantities(const KernelInfo& kernel);

  // `slots` are the launch's, as abi/slots.h lays them out.
  void measure(const Dim3& grid, const Dim3& block, std::span<const uint64_t> slots, Measurement& out) const;

  // The first nine.
  static size_t of_axis(Quantity::Kind kind, int axis) { return (3 * static_cast<size_t>(kind)) + axis; }

  std::vector<Quantity> all;
  std::vector<ArrayQuantities> arrays;
  int slot_count = 0;
};

struct Bound {
  int64_t least = std::numeric_limits<int64_t>::min();
  int64_t most = std::numeric_limits<int64_t>::max();
  int64_t multiple_of = 1;  // a power of two

  static Bound exactly(int64_t value) { return {value, value}; }
  bool is_exact() const { return least == most; }
  bool admits(int64_t value) const {
    return value >= least && value <= most && (value & (multiple_of - 1)) == 0;
  }
  bool operator==(const Bound&) const = default;
};

// One bound for each quantity.
using Facts = std::vector<Bound>;

std::optional<Dim3> exact_block(const Facts& facts);

// The first quantity that is out of its bound, if any.
std::optional<size_t> first_broken(const Facts& facts, const Measurement& launch);

// The first tier's: they hold for this launch, and are coarse enough to hold for most like it.
Facts coarse_facts(const Quantities& quantities, const Measurement& launch);

// Whether the second tier may compile the quantity in as a constant.
bool can_be_constant(const Quantity& quantity);

// With the launch's value for each such quantity.
Facts with_constants(Facts facts, const Quantities& quantities, const Measurement& launch);

// Facts that hold where both do.
Bound both(const Bound& a, const Bound& b);
Facts both(Facts a, const Facts& b);

// Facts that hold wherever either holds.
Facts either(const Facts& a, const Facts& b);

// Reads facts as `--assume` and `@assume` state them. A fact about a parameter that the kernel lacks is an
// error, unless `unknown` is given to collect its text.
Result<Facts> parse_facts(const Quantities& quantities, std::string_view text,
                          std::vector<std::string>* unknown = nullptr);

// The same, on top of what is known already.
Status add_facts(const Quantities& quantities, std::string_view text, Facts& facts,
                 std::vector<std::string>* unknown = nullptr);

// Its assumptions, and its fixed block.
Result<Facts> stated_facts(const KernelInfo& kernel, const Quantities& quantities);

// Text that parse_facts() turns into the same facts.
std::string to_text(const Quantities& quantities, const Facts& facts);
std::string to_text(const Quantity& quantity, const Bound& bound);

}  // namespace kirc
