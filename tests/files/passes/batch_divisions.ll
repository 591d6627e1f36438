; COMPILE: --passes batch-divisions

; Both take the quick way, and one branch leads to both exact divisions.
; CHECK-LABEL: @two(
; CHECK-COUNT-2: call float @llvm.nvvm.rcp.approx.ftz.f
; CHECK: br i1
; CHECK-NOT: br
; CHECK: fdiv float %a, %b
; CHECK-NEXT: fdiv float %b, %c
define float @two(float %a, float %b, float %c) {
  %first = fdiv float %a, %b
  %second = fdiv float %b, %c
  %sum = fadd float %first, %second
  ret float %sum
}

; CHECK-LABEL: @one(
; CHECK-NEXT: fdiv float
; CHECK-NEXT: ret
define float @one(float %a, float %b) {
  %only = fdiv float %a, %b
  ret float %only
}

; CHECK-LABEL: @doubles(
; CHECK-NEXT: fdiv double
; CHECK-NEXT: fdiv double
; CHECK-NEXT: ret
define double @doubles(double %a, double %b) {
  %first = fdiv double %a, %b
  %second = fdiv double %first, %b
  ret double %second
}
