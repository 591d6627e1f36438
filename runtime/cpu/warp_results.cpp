// What each warp operation computes, as the PTX ISA defines it.
#include "compiler/support/half.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

using Warp = std::array<host::WarpWords, host::warp_size>;

uint16_t half_of(uint32_t word, int which) { return word >> (16 * which); }

// Lane 8m + r brought row r of the 8 x 8 matrix m. Each lane gets two neighbours from each matrix.
void load_matrix(const Warp& in, int lane, bool transposed, host::WarpWords& out) {
  const int row = lane / 4;
  const int pair = lane % 4;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](int r, int c) -> uint32_t {
      return half_of(in[(8 * matrix) + r][c / 2], c % 2);
    };
    out[matrix] = transposed ? element(2 * pair, row) | (element((2 * pair) + 1, row) << 16)
                             : in[(8 * matrix) + row][pair];
  }
}

// The words are A (16 x depth), then B (depth x 8), then four accumulators. Tensor cores do not specify how
// they round the sum; here it is rounded once.
void multiply_accumulate(const Warp& in, int lane, int depth, Scalar format, host::WarpWords& out) {
  const int b_start = depth / 4;
  const int c_start = b_start + (depth / 8);
  for (int at = 0; at < 4; ++at) {
    const int column = (lane % 4 * 2) + (at % 2);
    double sum = std::bit_cast<float>(in[lane][c_start + at]);
    for (int k = 0; k < depth; ++k) {
      const uint32_t a = in[(lane / 4 * 4) + (k % 8 / 2)][(at / 2) + (k / 8 * 2)];
      const uint32_t b = in[(column * 4) + (k % 8 / 2)][b_start + (k / 8)];
      sum += double{from_half_bits(half_of(a, k % 2), format)} * from_half_bits(half_of(b, k % 2), format);
    }
    out[at] = std::bit_cast<uint32_t>(static_cast<float>(sum));
  }
}

}  // namespace

// The operands are the value, the lane or distance, and a word that packs the segment's mask and last lane.
int shuffle_source(Operation operation, int lane, const host::WarpWords& operands) {
  const auto distance = static_cast<int>(operands[1] % host::warp_size);
  const auto segment = static_cast<int>((operands[2] >> 8) % host::warp_size);
  const int limit = (lane & segment) | (static_cast<int>(operands[2] % host::warp_size) & ~segment);
  if (operation == Operation::ShuffleUp) return lane - distance >= limit ? lane - distance : lane;
  const int source = operation == Operation::ShuffleDown  ? lane + distance
                     : operation == Operation::ShuffleXor ? lane ^ distance
                                                          : (lane & segment) | (distance & ~segment);
  return source <= limit ? source : lane;
}

void compute_warp_results(Operation operation, Thread* warp, uint32_t lanes) {
  Warp in{};
  for_each_lane(lanes, [&](int lane) { in[lane] = *warp[lane].words; });
  const auto lanes_where = [&](auto holds) {
    uint32_t found = 0;
    for_each_lane(lanes, [&](int lane) { found |= holds(in[lane]) ? 1U << lane : 0; });
    return found;
  };
  const uint32_t ballot = lanes_where([](const host::WarpWords& words) { return words[0] != 0; });
  for_each_lane(lanes, [&](int lane) {
    host::WarpWords& out = *warp[lane].words;
    const auto same_value = [&](const host::WarpWords& words) {
      return words[0] == in[lane][0] && words[1] == in[lane][1];
    };
    switch (operation) {
      case Operation::ActiveMask: out[0] = lanes; break;
      case Operation::ShuffleIndex:
      case Operation::ShuffleUp:
      case Operation::ShuffleDown:
      case Operation::ShuffleXor: out[0] = in[shuffle_source(operation, lane, in[lane])][0]; break;
      case Operation::Ballot: out[0] = ballot; break;
      case Operation::VoteAll: out[0] = ballot == lanes ? 1 : 0; break;
      case Operation::VoteAny: out[0] = ballot != 0 ? 1 : 0; break;
      case Operation::VoteSame: out[0] = ballot == 0 || ballot == lanes ? 1 : 0; break;
      case Operation::MatchAny: out[0] = lanes_where(same_value); break;
      case Operation::MatchAll:
        out[1] = lanes_where(same_value) == lanes ? 1 : 0;
        out[0] = out[1] != 0 ? lanes : 0;
        break;
      case Operation::LoadMatrix:
      case Operation::LoadMatrixTransposed:
        load_matrix(in, lane, operation == Operation::LoadMatrixTransposed, out);
        break;
      case Operation::MmaK8: multiply_accumulate(in, lane, 8, Scalar::F16, out); break;
      case Operation::MmaF16: multiply_accumulate(in, lane, 16, Scalar::F16, out); break;
      case Operation::MmaBf16: multiply_accumulate(in, lane, 16, Scalar::BF16, out); break;
      default: break;
    }
  });
}

}  // namespace kirc::cpu
