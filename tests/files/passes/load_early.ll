; COMPILE: --passes apply-restrict,load-early

; CHECK-LABEL: @read_only(
; CHECK: getelementptr
; CHECK-NEXT: load float
; CHECK-NEXT: fdiv
define ptx_kernel void @read_only(ptr noalias %x, ptr %out, float %a, float %b) {
  %quotient = fdiv float %a, %b
  store float %quotient, ptr %out
  %at = getelementptr float, ptr %x, i64 1
  %value = load float, ptr %at
  store float %value, ptr %out
  ret void
}

; The store may change what is loaded.
; CHECK-LABEL: @may_overlap(
; CHECK: fdiv
; CHECK: store float
; CHECK: load float
define ptx_kernel void @may_overlap(ptr %x, ptr %out, float %a, float %b) {
  %quotient = fdiv float %a, %b
  store float %quotient, ptr %out
  %value = load float, ptr %x
  store float %value, ptr %out
  ret void
}

; CHECK-LABEL: @needs_the_quotient(
; CHECK: fdiv
; CHECK: load float
define ptx_kernel void @needs_the_quotient(ptr noalias %x, ptr %out, float %a, float %b) {
  %quotient = fdiv float %a, %b
  %index = bitcast float %quotient to i32
  %at = getelementptr float, ptr %x, i32 %index
  %value = load float, ptr %at
  store float %value, ptr %out
  ret void
}
