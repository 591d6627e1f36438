; COMPILE: --passes keep-accesses-behind-flags

; CHECK-LABEL: @reads_a_flag(
; CHECK-NEXT: load atomic
; CHECK-NEXT: fence syncscope("singlethread") acquire
define i32 @reads_a_flag(ptr %flag, ptr %data) {
  %state = load atomic i32, ptr %flag monotonic, align 4
  %is_ready = icmp ne i32 %state, 0
  br i1 %is_ready, label %read, label %done
read:
  %value = load i32, ptr %data
  ret i32 %value
done:
  ret i32 0
}

; CHECK-LABEL: @counts(
; CHECK-NOT: fence
define i32 @counts(ptr %counter, ptr %data) {
  %old = atomicrmw add ptr %counter, i32 1 monotonic
  %value = load i32, ptr %data
  ret i32 %value
}
