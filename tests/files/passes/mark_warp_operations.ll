; A matrix product may not be moved into a branch that parts the warp. Other arithmetic may.
; COMPILE: --arch sm_80 --passes mark-warp-operations
; CHECK: @llvm.nvvm.mma{{.*}} [[MARKED:#[0-9]+]]
; CHECK: @llvm.fabs.f64(double %one) [[PLAIN:#[0-9]+]]
; CHECK-DAG: attributes [[MARKED]] = { convergent nounwind }
; CHECK-DAG: attributes [[PLAIN]] = { nounwind }
define double @multiplies(double %a) {
  %both = call { double, double } @llvm.nvvm.mma.m8n8k4.row.col.f64(double %a, double %a, double %a, double %a)
  %one = extractvalue { double, double } %both, 0
  %size = call double @llvm.fabs.f64(double %one)
  ret double %size
}
