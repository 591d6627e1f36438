define float @quotient(float %a, float %b) {
  %quotient = fdiv float %a, %b
  ret float %quotient
}

define double @wide(double %a, double %b) {
  %product = fmul fast double %a, %b
  %sum = fadd fast double %product, %a
  %quotient = fdiv fast double %sum, %b
  ret double %quotient
}

; Products are fused, and the flags that would let a later pass change any bit are gone.
; COMPILE: --passes settle-floats
; CHECK-LABEL: @quotient(
; CHECK-NEXT: fdiv float %a, %b
; CHECK-LABEL: @wide(
; CHECK-NEXT: call double @llvm.fma.f64(double %a, double %b, double %a)
; CHECK-NEXT: fdiv double

; An approximation is spelt out, and is only for f32.
; COMPILE: --passes settle-floats --approx-div --no-fma
; CHECK-LABEL: @quotient(
; CHECK-NEXT: call float @llvm.nvvm.div.full(float %a, float %b)
; CHECK-LABEL: @wide(
; CHECK-NEXT: fmul double
; CHECK-NEXT: fadd double
; CHECK-NEXT: fdiv double
