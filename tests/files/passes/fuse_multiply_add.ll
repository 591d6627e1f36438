; COMPILE: --passes fuse-multiply-add

; CHECK-LABEL: @used_once(
; CHECK-NEXT: [[MINUS:%.*]] = fneg float %a
; CHECK-NEXT: call float @llvm.fma.f32(float [[MINUS]], float %b, float %c)
define float @used_once(float %a, float %b, float %c) {
  %product = fmul float %a, %b
  %rest = fsub float %c, %product
  ret float %rest
}

; CHECK-LABEL: @used_twice(
; CHECK-NEXT: fmul
; CHECK-NEXT: fadd
define float @used_twice(float %a, float %b, float %c, ptr %out) {
  %product = fmul float %a, %b
  %sum = fadd float %product, %c
  store float %product, ptr %out
  ret float %sum
}
