// Loaders trust an ELF file's tables, and crash on one that was cut off.
#pragma once

#include <elf.h>

#include <cstring>
#include <string_view>

namespace kirc {

// One of its two tables comes last.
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
