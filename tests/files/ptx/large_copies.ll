; tests/random/copies_test.cpp runs such copies. This shows that the GPU's own pipeline protects them.

@tile = internal addrspace(3) global [400 x i8] undef

define ptx_kernel void @swap(ptr %a, ptr %b) {
  %first = load [1028 x i8], ptr %a
  %second = load [1028 x i8], ptr %b
  store [1028 x i8] %second, ptr %a
  store [1028 x i8] %first, ptr %b
  ret void
}

define ptx_kernel void @between_spaces(ptr %p) {
  call void @llvm.memmove.p3.p0.i64(ptr addrspace(3) @tile, ptr %p, i64 400, i1 false)
  ret void
}

; MATRIX: -O0 | -O3
; CHECK-LABEL: .entry swap
; CHECK: __local_depot0[1028]
; CHECK-LABEL: .entry between_spaces
; CHECK: st{{(.shared)?}}.b8
