target triple = "amdgcn-amd-amdhsa"

declare i32 @llvm.amdgcn.workitem.id.x()
declare float @__ocml_sin_f32(float)

define amdgpu_kernel void @wave(ptr addrspace(1) %x) {
  %i = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr float, ptr addrspace(1) %x, i32 %i
  %value = load float, ptr addrspace(1) %at
  %sine = call float @__ocml_sin_f32(float %value)
  store float %sine, ptr addrspace(1) %at
  ret void
}
