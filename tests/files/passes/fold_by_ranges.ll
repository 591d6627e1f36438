; COMPILE: --passes fold-by-ranges

; The code for a negative index goes where a branch has ruled one out.
; CHECK-LABEL: @guarded(
; CHECK: select i1 false
; CHECK: udiv i64
define i64 @guarded(i64 %i, i64 %n) {
  %positive = icmp sge i64 %i, 0
  br i1 %positive, label %inside, label %outside
inside:
  %negative = icmp slt i64 %i, 0
  %index = select i1 %negative, i64 %n, i64 %i
  %third = sdiv i64 %i, 3
  %sum = add i64 %index, %third
  ret i64 %sum
outside:
  ret i64 0
}

; A loop's counter stays below its bound, so the remainder is the counter itself.
; CHECK-LABEL: @counted(
; CHECK-NOT: srem
; CHECK: store i64 %i,
define void @counted(ptr %out) {
start:
  br label %round
round:
  %i = phi i64 [ 0, %start ], [ %next, %round ]
  %wrapped = srem i64 %i, 100
  store i64 %wrapped, ptr %out
  %next = add i64 %i, 1
  %goes_on = icmp slt i64 %next, 100
  br i1 %goes_on, label %round, label %done
done:
  ret void
}

; Here the index may be -1.
; CHECK-LABEL: @nearly_guarded(
; CHECK: select i1 %negative
; CHECK: sdiv i64
define i64 @nearly_guarded(i64 %i, i64 %n) {
  %nearly = icmp sge i64 %i, -1
  br i1 %nearly, label %inside, label %outside
inside:
  %negative = icmp slt i64 %i, 0
  %index = select i1 %negative, i64 %n, i64 %i
  %third = sdiv i64 %i, 3
  %sum = add i64 %index, %third
  ret i64 %sum
outside:
  ret i64 0
}
