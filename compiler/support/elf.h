// Cubins and libraries, as far as their first bytes tell.
#pragma once

#include <elf.h>

#include <cstring>
#include <string_view>

namespace kirc {

// Whether it is a cubin rather than PTX.
inline bool is_cubin(std::string_view code) { return code.starts_with(ELFMAG); }

// Loaders trust an ELF file's tables, and crash on one that was cut off. One of its two tables comes last.
inline bool is_cut_off_elf(std::string_view file) {
  if (!file.starts_with(ELFMAG)) return false;
  Elf64_Ehdr header{};
  if (file.size() < sizeof header) return true;
  std::memcpy(&header, file.data(), sizeof header);
  const auto is_inside = [&](uint64_t offset, uint64_t count, uint64_t size) {
    return offset <= file.size() && count * size <= file.size() - offset;
  };
  return !is_inside(header.e_shoff, header.e_shnum, header.e_shentsize) ||
         !is_inside(header.e_phoff, header.e_phnum, header.e_phentsize);
}

}  // namespace kirc
