; COMPILE: --passes protect-large-copies

; The backend would drop a move between two spaces.
; CHECK-LABEL: @between_spaces(
; CHECK-NEXT: call void @llvm.memcpy.p3.p1
define void @between_spaces(ptr addrspace(3) %to, ptr addrspace(1) %from) {
  call void @llvm.memmove.p3.p1.i64(ptr addrspace(3) %to, ptr addrspace(1) %from, i64 256, i1 false)
  ret void
}

; A generic pointer may lead to shared memory too.
; CHECK-LABEL: @may_overlap(
; CHECK: call void @llvm.memmove.p0.p0
define void @may_overlap(ptr addrspace(3) %to, ptr %from) {
  call void @llvm.memmove.p3.p0.i64(ptr addrspace(3) %to, ptr %from, i64 256, i1 false)
  ret void
}

; CHECK-LABEL: @small(
; CHECK-NEXT: load <4 x i32>
; CHECK-NEXT: store <4 x i32>
define void @small(ptr %to, ptr %from) {
  %value = load <4 x i32>, ptr %from
  store <4 x i32> %value, ptr %to
  ret void
}
