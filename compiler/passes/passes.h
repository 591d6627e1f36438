// The transformations of the LLVM module, in the order in which the pipeline runs them.
#pragma once

#include <llvm/IR/Module.h>

#include <string>

#include "compiler/toolkit/locate.h"
#include "compiler/unit.h"

namespace kirc {

enum class Destination : uint8_t { Gpu, Host, Checker };

// Settles all that decides a result's bits, so that no later choice of backend or optimisation level changes
// them: inlines the library, puts variables in registers, and fuses multiplies with adds. Then states what
// `restrict` and `@block` promise. For a GPU, imported code is fused by the backend, as libNVVM fuses it.
void prepare(Unit& unit, Destination destination);

// Turns `a * b + c` into one fma wherever the product has no other use.
void fuse_multiply_add(llvm::Module& module);

// Makes `restrict` parameters `noalias` where that is sound.
void apply_restrict(llvm::Module& module);

// Folds blockDim and bounds threadIdx in kernels with a fixed block.
void apply_block_size(llvm::Module& module);

// Empty when the module calls none of its functions.
struct Libdevice {
  Located where;
  std::string bitcode;
  std::unique_ptr<llvm::Module> contents;  // read lazily from `bitcode`; linking uses it up
};

// Finds the file only if it is needed. A function that it lacks is an error at the call.
Result<Libdevice> open_libdevice(Unit& unit);

// Points out costly code at its source lines. It optimises a copy of the module to see what stays.
Status add_remarks(Unit& unit, Libdevice& libdevice);

// Replaces kirc's own operations (see ir_conventions.h) with what a GPU runs.
void expand_for_gpu(Unit& unit);

// Links the functions that `module` calls, and folds their __nvvm_reflect calls.
Status link_libdevice(const Unit& unit, llvm::Module& module, Libdevice& libdevice);

// The CPU device unrolls only where the source asks: each copy of an access would get a guard, and compiling
// those takes longer than most launches.
enum class Unrolling : uint8_t { Freely, WhereAsked };

// It fails only for a loop that asks for too much unrolling.
Status optimise(const Unit& unit, llvm::Module& module, Unrolling unrolling = Unrolling::Freely);

// Approximates divisions where the options ask, and clears memory with wide stores.
void choose_instructions(Unit& unit);

// For the checker, which must see every access that the source makes.
void inline_only(const Unit& unit, llvm::Module& module);

// Runs a pipeline written as for `opt -passes=`, which unrolls nothing.
void run_passes(llvm::Module& module, llvm::TargetMachine& machine, std::string_view pipeline);

}  // namespace kirc
