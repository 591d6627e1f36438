; Of this chain of 19 calls, the last 17 are left to LLVM's inliner.
; COMPILE: --passes inline-long-chains
; CHECK-LABEL: define void @top(
; CHECK: call void @f3(
; CHECK-LABEL: define internal void @f3(
; CHECK-NEXT: call void @f4(
; CHECK-NEVER: {{@f[12]\(}}

define void @top() { call void @f1() ret void }
define internal void @f1() { call void @f2() ret void }
define internal void @f2() { call void @f3() ret void }
define internal void @f3() { call void @f4() ret void }
define internal void @f4() { call void @f5() ret void }
define internal void @f5() { call void @f6() ret void }
define internal void @f6() { call void @f7() ret void }
define internal void @f7() { call void @f8() ret void }
define internal void @f8() { call void @f9() ret void }
define internal void @f9() { call void @f10() ret void }
define internal void @f10() { call void @f11() ret void }
define internal void @f11() { call void @f12() ret void }
define internal void @f12() { call void @f13() ret void }
define internal void @f13() { call void @f14() ret void }
define internal void @f14() { call void @f15() ret void }
define internal void @f15() { call void @f16() ret void }
define internal void @f16() { call void @f17() ret void }
define internal void @f17() { call void @f18() ret void }
define internal void @f18() { call void @f19() ret void }
define internal void @f19() { ret void }
