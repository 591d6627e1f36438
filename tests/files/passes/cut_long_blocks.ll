; Unrolling makes the long blocks.
; COMPILE: --passes unroll-where-asked,simplifycfg,cut-long-blocks

; 1100 instructions become pieces of 512.
; CHECK-LABEL: @long(
; CHECK-COUNT-2: br label
; CHECK-NOT: br label
define void @long(ptr %x, ptr %out, i32 %n) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %round ]
  store volatile i32 %i, ptr %out
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 1100
  br i1 %goes_on, label %round, label %done, !llvm.loop !0
done:
  ret void
}

; CHECK-LABEL: @short_enough(
; CHECK-NOT: br
define void @short_enough(ptr %x, ptr %out, i32 %n) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %round ]
  store volatile i32 %i, ptr %out
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 1000
  br i1 %goes_on, label %round, label %done, !llvm.loop !0
done:
  ret void
}

!0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}
