; COMPILE: --passes unroll-whole-loops

; CHECK-LABEL: @short(
; CHECK-COUNT-6: load float
; CHECK-NOT: {{load|br i1}}
define void @short(ptr %x, ptr %out, i32 %n) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %round ]
  %from = getelementptr float, ptr %x, i32 %i
  %value = load float, ptr %from
  %to = getelementptr float, ptr %out, i32 %i
  store float %value, ptr %to
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 6
  br i1 %goes_on, label %round, label %done
done:
  ret void
}

; CHECK-LABEL: @long(
; CHECK: load float
; CHECK-NOT: load
; CHECK: br i1
define void @long(ptr %x, ptr %out, i32 %n) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %round ]
  %from = getelementptr float, ptr %x, i32 %i
  %value = load float, ptr %from
  %to = getelementptr float, ptr %out, i32 %i
  store float %value, ptr %to
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 1000
  br i1 %goes_on, label %round, label %done
done:
  ret void
}

; CHECK-LABEL: @kept_by_the_source(
; CHECK: load float
; CHECK-NOT: load
; CHECK: br i1
define void @kept_by_the_source(ptr %x, ptr %out, i32 %n) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %round ]
  %from = getelementptr float, ptr %x, i32 %i
  %value = load float, ptr %from
  %to = getelementptr float, ptr %out, i32 %i
  store float %value, ptr %to
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 6
  br i1 %goes_on, label %round, label %done, !llvm.loop !0
done:
  ret void
}

!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}
