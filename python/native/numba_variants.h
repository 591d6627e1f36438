// A Numba kernel's generic code in one context, with the variants that launches may take instead.
#pragma once

#include "kirc/interop.h"
#include "python/native/common.h"

namespace kirc::python {

// Without the GIL only a copy may be used, because another thread may drop the variants.
struct NumbaCode {
  void* function = nullptr;
  bool cooperative = false;
  int64_t max_threads = 0;  // a larger block must fail as it does with Numba
  std::shared_ptr<CudaVariants> variants;
  void* context = nullptr;                     // of the variants
  std::shared_ptr<const std::string> failure;  // why it has none, if it should have some

  // False when the generic code should run.
  Result<bool> launch_variant(const Launch& launch, std::span<const uint64_t> slots) const;
  Status launch(const Launch& launch, std::span<const uint64_t> slots) const;
};

// Nothing when the driver would refuse the numbers, or read them otherwise.
std::optional<Launch> read_numba_launch(nb::handle grid, nb::handle block, nb::handle shared_bytes);

}  // namespace kirc::python
