# find_package(hip): hip::host for code that calls HIP, and hip::device to compile C++ sources as HIP.
cmake_policy(VERSION 3.18...3.25)
include("${CMAKE_CURRENT_LIST_DIR}/../gpushim/common.cmake")
_gpushim_check_hip(_gpushim_has_hip)
if(NOT _gpushim_has_hip)
  return()
endif()

if(NOT GPU_TARGETS AND AMDGPU_TARGETS)
  set(GPU_TARGETS "${AMDGPU_TARGETS}")
elseif(NOT GPU_TARGETS)
  # Not cached, so that they follow the profile.
  set(GPU_TARGETS "${_gpushim_architectures}")
  set(AMDGPU_TARGETS "${_gpushim_architectures}")
endif()
set(GPU_BUILD_TARGETS "${GPU_TARGETS}")

if(NOT TARGET hip::device)
  _gpushim_import_hip(hip)
  set_target_properties(hip::host PROPERTIES
    INTERFACE_COMPILE_DEFINITIONS "__HIP_PLATFORM_HCC__=1;__HIP_PLATFORM_AMD__=1")
  list(TRANSFORM GPU_TARGETS PREPEND "--offload-arch=" OUTPUT_VARIABLE _gpushim_arch_flags)
  list(JOIN _gpushim_arch_flags " " _gpushim_arch_flags)
  set_target_properties(hip::device PROPERTIES
    INTERFACE_COMPILE_OPTIONS
      "$<$<COMPILE_LANGUAGE:CXX>:SHELL:${_gpushim_device_flags} -x hip ${_gpushim_arch_flags}>"
    INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:CXX>:SHELL:--hip-link ${_gpushim_arch_flags}>")
endif()

set(HIP_COMPILER clang)
set(HIP_PLATFORM amd)
set(HIP_RUNTIME rocclr)
set(HIP_CLANG_ROOT "${_gpushim_root}/llvm")
set(HIP_PACKAGE_PREFIX_DIR "${_gpushim_root}")
if(NOT DEFINED ROCM_PATH)
  set(ROCM_PATH "${_gpushim_root}")
endif()
foreach(_gpushim_prefix hip HIP)
  set(${_gpushim_prefix}_BIN_INSTALL_DIR "${_gpushim_root}/bin")
  set(${_gpushim_prefix}_HIPCC_EXECUTABLE "${_gpushim_root}/bin/hipcc")
  set(${_gpushim_prefix}_HIPCONFIG_EXECUTABLE "${_gpushim_root}/bin/hipconfig")
  set(${_gpushim_prefix}_INCLUDE_DIR "${_gpushim_root}/include")
  set(${_gpushim_prefix}_INCLUDE_DIRS "${_gpushim_root}/include")
  set(${_gpushim_prefix}_LIB_INSTALL_DIR "${_gpushim_root}/lib")
  set(${_gpushim_prefix}_LIBRARIES hip::host hip::device)
  set(${_gpushim_prefix}_LIBRARY hip::host hip::device)
endforeach()
