// The fuzzers' properties, on their seeds and on a few hundred mutations that are the same on every run.
#include <random>

#include "tests/support/helpers.h"
#include "tools/fuzz/parsers.h"

namespace kirc::test {
namespace {

std::vector<std::string> short_seeds(const fuzz::Parser& parser) {
  constexpr size_t longest = 4096;
  std::vector<std::string> seeds;
  for (const std::string& path : seed_files(parser)) {
    if (std::filesystem::file_size(path) <= longest) seeds.push_back(must(read_file(path)));
  }
  return seeds;
}

void mutate(std::string& bytes, const std::string& other, std::mt19937& random) {
  constexpr std::string_view notable = "\n\r\t #@:;,.=()[]{}<\"'\\-019\xC3\xFF";
  const size_t at = random() % (bytes.size() + 1);
  const size_t length = 1 + (random() % 16);
  switch (random() % 6) {
    case 0: bytes.erase(at, length); break;
    case 1: bytes.insert(at, bytes.substr(at, length)); break;
    case 2: bytes.insert(at, other.substr(random() % other.size(), length)); break;
    case 3: bytes.insert(at, 1, notable[random() % notable.size()]); break;
    case 4: bytes.replace(at, 1, 1, static_cast<char>(random())); break;
    default: bytes.resize(at);
  }
}

class EveryParser : public testing::TestWithParam<size_t> {};

TEST_P(EveryParser, GivesAValueOrAnErrorForMutatedInput) {
  const fuzz::Parser& parser = fuzz::parsers()[GetParam()];
  const std::vector<std::string> seeds = short_seeds(parser);
  ASSERT_FALSE(seeds.empty());
  for (const std::string& seed : seeds) ASSERT_NO_THROW(parser.check(seed)) << seed;

  constexpr int count = 300;
  int accepted = 0;
  for (int number = 0; number < count; ++number) {
    std::mt19937 random(number);
    std::string bytes = seeds[random() % seeds.size()];
    do {
      mutate(bytes, seeds[random() % seeds.size()], random);
    } while (random() % 2 == 0);
    ASSERT_NO_THROW(accepted += parser.check(bytes) ? 1 : 0) << testing::PrintToString(bytes);
  }
  EXPECT_THAT(accepted, testing::AllOf(testing::Gt(0), testing::Lt(count))) << "both outcomes must be tried";
}

INSTANTIATE_TEST_SUITE_P(All, EveryParser, testing::Range<size_t>(0, fuzz::parsers().size()),
                         [](const auto& test) { return cat(fuzz::parsers()[test.param].name); });

}  // namespace
}  // namespace kirc::test
