; Unrolling makes a chain of 70 branches, each of which tests %n.
define i32 @chain(ptr %x, i32 %n) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %latch ]
  %value = load volatile i32, ptr %x
  %is_found = icmp eq i32 %n, %value
  br i1 %is_found, label %done, label %latch
latch:
  store volatile i32 %value, ptr %x
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 70
  br i1 %goes_on, label %round, label %done, !llvm.loop !0
done:
  %last = phi i32 [ %value, %round ], [ 0, %latch ]
  ret i32 %last
}

; A hint of the program's own, in a short function.
define i1 @hinted(i1 %condition) {
  %likely = call i1 @llvm.expect.i1(i1 %condition, i1 true)
  ret i1 %likely
}

!0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}

; Every 32nd block pins its results, and the tests after the 64th are hidden.
; COMPILE: --passes unroll-where-asked,bound-combining
; CHECK-LABEL: @chain(
; CHECK: call void (...) @llvm.fake.use
; CHECK-COUNT-6: call i1 @llvm.expect
; CHECK-NOT: call i1 @llvm.expect
; CHECK-LABEL: @hinted(
; CHECK-NEXT: %likely = call i1 @llvm.expect
; CHECK-NEXT: ret i1 %likely

; COMPILE: --passes unroll-where-asked,bound-combining,unbound-combining
; CHECK-LABEL: @chain(
; CHECK-NOT: call
; CHECK-LABEL: @hinted(
; CHECK-NEXT: %likely = call i1 @llvm.expect
