; COMPILE: --passes promote-variables

; With over 64 variables, those whose address goes nowhere get phis.
; CHECK-LABEL: @many(
; CHECK: store i32 3, ptr %v1
; CHECK: [[VALUE:%.*]] = phi i32
; CHECK-NOT: load
; CHECK: ret i32 [[VALUE]]
define i32 @many(i1 %condition, ptr %out) {
start:
  %v0 = alloca i32  %v1 = alloca i32  %v2 = alloca i32  %v3 = alloca i32  %v4 = alloca i32
  %v5 = alloca i32  %v6 = alloca i32  %v7 = alloca i32  %v8 = alloca i32  %v9 = alloca i32
  %v10 = alloca i32  %v11 = alloca i32  %v12 = alloca i32  %v13 = alloca i32  %v14 = alloca i32
  %v15 = alloca i32  %v16 = alloca i32  %v17 = alloca i32  %v18 = alloca i32  %v19 = alloca i32
  %v20 = alloca i32  %v21 = alloca i32  %v22 = alloca i32  %v23 = alloca i32  %v24 = alloca i32
  %v25 = alloca i32  %v26 = alloca i32  %v27 = alloca i32  %v28 = alloca i32  %v29 = alloca i32
  %v30 = alloca i32  %v31 = alloca i32  %v32 = alloca i32  %v33 = alloca i32  %v34 = alloca i32
  %v35 = alloca i32  %v36 = alloca i32  %v37 = alloca i32  %v38 = alloca i32  %v39 = alloca i32
  %v40 = alloca i32  %v41 = alloca i32  %v42 = alloca i32  %v43 = alloca i32  %v44 = alloca i32
  %v45 = alloca i32  %v46 = alloca i32  %v47 = alloca i32  %v48 = alloca i32  %v49 = alloca i32
  %v50 = alloca i32  %v51 = alloca i32  %v52 = alloca i32  %v53 = alloca i32  %v54 = alloca i32
  %v55 = alloca i32  %v56 = alloca i32  %v57 = alloca i32  %v58 = alloca i32  %v59 = alloca i32
  %v60 = alloca i32  %v61 = alloca i32  %v62 = alloca i32  %v63 = alloca i32  %v64 = alloca i32
  store i32 1, ptr %v0
  store i32 3, ptr %v1
  store ptr %v1, ptr %out
  br i1 %condition, label %change, label %done
change:
  store i32 2, ptr %v0
  br label %done
done:
  %value = load i32, ptr %v0
  ret i32 %value
}

; A few are left to sroa.
; CHECK-LABEL: @few(
; CHECK: load i32, ptr %v0
define i32 @few() {
  %v0 = alloca i32
  store i32 1, ptr %v0
  %value = load i32, ptr %v0
  ret i32 %value
}
