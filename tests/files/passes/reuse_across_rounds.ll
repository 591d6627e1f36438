; COMPILE: --passes reuse-across-rounds

; CHECK-LABEL: @same_square(
; CHECK: [[FIRST:%.*]] = fmul float %c, %c
; CHECK: [[KEPT:%.*]] = phi float [ [[FIRST]], %start ], [ %size, %round ]
; CHECK-NOT: fmul
; CHECK: %next = fadd float [[KEPT]], %c
define float @same_square(float %c) {
start:
  br label %round
round:
  %z = phi float [ %c, %start ], [ %next, %round ]
  %square = fmul float %z, %z
  %next = fadd float %square, %c
  %size = fmul float %next, %next
  %goes_on = fcmp olt float %size, 4.0
  br i1 %goes_on, label %round, label %done
done:
  ret float %next
}

; CHECK-LABEL: @other_product(
; CHECK: %square = fmul float %z, %z
; CHECK: %next = fadd float %square, %c
define float @other_product(float %c) {
start:
  br label %round
round:
  %z = phi float [ %c, %start ], [ %next, %round ]
  %square = fmul float %z, %z
  %next = fadd float %square, %c
  %size = fmul float %next, %z
  %goes_on = fcmp olt float %size, 4.0
  br i1 %goes_on, label %round, label %done
done:
  ret float %next
}
