// For a host that loads its own code and keeps its own contexts, as Numba does. All of this works in the
// context that is current on the calling thread.
#pragma once

#include "kirc/device.h"

namespace kirc {

// Null when there is none, or no driver.
KIRC_API void* current_cuda_context();

// The PTX version that came with a CUDA release: 84 for 12040.
KIRC_API int newest_ptx_version(int cuda_version);

// The target for a GPU of this compute capability (90 for 9.0): the newest that it and any driver here take.
KIRC_API Result<std::string> arch_for_capability(int capability);

// A cubin for the current GPU, from the cache or the driver. It often needs fewer registers than what a
// linker makes of the same PTX. Nothing if the PTX must be linked or is for another GPU, or the driver is too
// old.
KIRC_API Result<std::optional<std::string>> assemble_whole_program(const std::string& ptx, int capability);

// An entry of the cache for the host's own front end. `work` must hold all that the result depends on.
KIRC_API std::optional<std::string> find_in_cache(std::string_view work);
KIRC_API void store_in_cache(std::string_view work, const std::string& result);

// Launches a CUfunction or CUkernel. Each parameter is the low bytes of one slot; nothing checks them.
KIRC_API Status launch_cuda_function(void* function, const Launch& launch, bool cooperative,
                                     std::span<const uint64_t> slots);

// Variants of a kernel whose generic code the host has loaded itself. They belong to the context that was
// current when this was made, which must outlive it. It must outlive a graph that holds one of its launches.
class KIRC_API CudaVariants {
 public:
  virtual ~CudaVariants() = default;
  // Starts to compile, on another thread, what such a launch would need.
  virtual void expect(const Launch& launch, std::span<const uint64_t> slots) = 0;
  // False when the host should launch the generic code. The first launch never waits for a compile.
  bool launch(const Launch& launch, std::span<const uint64_t> slots) {
    const Result<bool> outcome = try_launch(launch, slots);
    return outcome && *outcome;
  }
  // The same, but under KIRC_TIERS=force a variant that does not compile or load is an error.
  virtual Result<bool> try_launch(const Launch& launch, std::span<const uint64_t> slots) = 0;
  virtual Specialisation specialisation() const = 0;
  // Lets variants take as much local memory as the generic code. Until then they take only what the context
  // holds already.
  virtual void set_generic(const KernelResources& resources) = 0;
};

// For the one kernel of NVVM IR that `options.signatures` declares. Null when the options allow no variants.
KIRC_API Result<std::unique_ptr<CudaVariants>> make_cuda_variants(std::vector<Source> sources,
                                                                  const CompileOptions& options);

// For a kernel whose generic code the host makes only when no variant runs. The first launch waits for its
// variant. `kernel` is from compiling the sources to any stage.
KIRC_API Result<std::unique_ptr<CudaVariants>> make_cuda_variants(std::vector<Source> sources,
                                                                  const CompileOptions& options,
                                                                  const KernelInfo& kernel);

// Launches a host's kernel with the arguments that Kernel::launch takes. They are checked and packed in the
// same way, but the host answers for where their memory lies.
struct KIRC_API HostedKernel {
  std::shared_ptr<const KernelInfo> info;
  void* generic = nullptr;     // its CUfunction or CUkernel; null until the host has loaded it
  bool cooperative = false;    // of the generic code
  int64_t max_threads = 1024;  // likewise; no variant takes a larger block
  std::shared_ptr<CudaVariants> variants;

  // Starts to compile the variant that such a launch would need.
  void expect(const Launch& launch, std::span<const ArgumentView> arguments) const;
  // Runs a variant, or else the generic code. False when that is not loaded, or when the arguments or the
  // launch are refused: the host's own launch then says why. Errors are those of CudaVariants::try_launch.
  Result<bool> launch(const Launch& launch, std::span<const ArgumentView> arguments) const;
};

// A function that one piece of PTX declares otherwise than another does. A linker may crash on that.
KIRC_API Result<std::optional<std::string>> find_misdeclared_function(std::span<const Source> ptx);

// Work that `then` is given from now on starts after all that `first` holds now.
KIRC_API Status order_cuda_streams(StreamRef first, StreamRef then);

// Whether the stream and the default stream do not wait for each other by themselves.
KIRC_API bool is_non_blocking(StreamRef stream);

// Whether the stream's work is being captured in a CUDA graph.
KIRC_API bool is_capturing(StreamRef stream);

}  // namespace kirc
