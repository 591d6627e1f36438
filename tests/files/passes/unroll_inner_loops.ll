; COMPILE: --passes unroll-inner-loops

; CHECK-LABEL: @loads(
; CHECK-COUNT-4: load float
; CHECK-NOT: load
; CHECK: br i1
define void @loads(ptr %x, ptr %out, i32 %n) {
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

; A burst of atomics on one address would hold up all others.
; CHECK-LABEL: @one_counter(
; CHECK: atomicrmw
; CHECK-NOT: atomicrmw
; CHECK: br i1
define void @one_counter(ptr %x, ptr %out, i32 %n) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %round ]
  %from = getelementptr i32, ptr %x, i32 %i
  %value = load i32, ptr %from
  %old = atomicrmw add ptr %out, i32 %value monotonic
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 1000
  br i1 %goes_on, label %round, label %done
done:
  ret void
}

; CHECK-LABEL: @barrier(
; CHECK: load float
; CHECK-NOT: load
; CHECK: br i1
define void @barrier(ptr %x, ptr %out, i32 %n) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %round ]
  %from = getelementptr float, ptr %x, i32 %i
  %value = load float, ptr %from
  %to = getelementptr float, ptr %out, i32 %i
  store float %value, ptr %to
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 1000
  br i1 %goes_on, label %round, label %done
done:
  ret void
}
