// Compiles a kernel as the program runs, and launches it on the first GPU, or on the CPU where there is none.
#include <kirc/kirc.hpp>

#include <iostream>
#include <numeric>

constexpr const char* source = R"(
kernel saxpy(a: f32, x: f32[::1], y: f32[::1]) {
  if grid.x < y.size { y[grid.x] += a * x[grid.x] }
})";

int main() try {
  std::vector<float> values(1000);
  std::iota(values.begin(), values.end(), 0.0F);

  const auto device = kirc::open_default_device().or_throw();
  const auto saxpy = device->load(source).or_throw()->kernel("saxpy").or_throw();
  const auto x = kirc::Array<float>::upload(*device, values).or_throw();
  const auto y = kirc::Array<float>::upload(*device, values).or_throw();
  (*saxpy)({.grid = {4}, .block = {256}}, 2.0F, x, y).or_throw();
  const std::vector<float> result = y.download().or_throw();

  for (size_t at = 0; at < values.size(); ++at) {
    if (result[at] != 3 * values[at]) throw std::runtime_error("wrong result at " + std::to_string(at));
  }
  std::cout << "saxpy is right on " << device->name() << '\n';
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
