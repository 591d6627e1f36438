; COMPILE: --passes narrow-integers

; CHECK-LABEL: @fits(
; CHECK: udiv i32
; CHECK: icmp ult i32
define i1 @fits(i64 range(i64 0, 4294967296) %a, i64 range(i64 1, 1000) %b) {
  %quotient = udiv i64 %a, %b
  %is_less = icmp ult i64 %quotient, %b
  ret i1 %is_less
}

; CHECK-LABEL: @one_too_many(
; CHECK: udiv i64
define i64 @one_too_many(i64 range(i64 0, 4294967297) %a, i64 range(i64 1, 1000) %b) {
  %quotient = udiv i64 %a, %b
  ret i64 %quotient
}

; Both operands fit, but the least i32 over -1 does not.
; CHECK-LABEL: @may_overflow(
; CHECK: sdiv i64
define i64 @may_overflow(i32 %a, i32 %b) {
  %wide_a = sext i32 %a to i64
  %wide_b = sext i32 %b to i64
  %quotient = sdiv i64 %wide_a, %wide_b
  ret i64 %quotient
}
