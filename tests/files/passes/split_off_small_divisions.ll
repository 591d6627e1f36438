; COMPILE: --passes loop-rotate-licm,split-off-small-divisions

; The short path has neither the guard nor the correction of the sign.
; CHECK-LABEL: @changing_divisor(
; CHECK: icmp ult i64 {{.*}}, 4294967296
; CHECK: br i1
; CHECK-NOT: select
; CHECK: urem i32
; CHECK-NOT: select
; CHECK: br label
; CHECK: srem i64
define i64 @changing_divisor(i64 %a, i64 %first) {
entry:
  br label %loop
loop:
  %b = phi i64 [ %first, %entry ], [ %floored, %loop ]
  %above = add i64 %b, 1
  %is_special = icmp ult i64 %above, 2
  %divisor = select i1 %is_special, i64 1, i64 %b
  %rest = srem i64 %a, %divisor
  %signs = xor i64 %rest, %b
  %differ = icmp slt i64 %signs, 0
  %moved = add i64 %rest, %b
  %floored = select i1 %differ, i64 %moved, i64 %rest
  %is_done = icmp eq i64 %floored, 0
  br i1 %is_done, label %end, label %loop
end:
  ret i64 %b
}

; CHECK-LABEL: @fixed_divisor(
; CHECK-NOT: i32
; CHECK: ret
define i64 @fixed_divisor(i64 %first, i64 %b) {
entry:
  %divisor = call i64 @llvm.umax.i64(i64 %b, i64 1)
  br label %loop
loop:
  %a = phi i64 [ %first, %entry ], [ %part, %loop ]
  %part = udiv i64 %a, %divisor
  %is_done = icmp ult i64 %part, 10
  br i1 %is_done, label %end, label %loop
end:
  ret i64 %part
}
