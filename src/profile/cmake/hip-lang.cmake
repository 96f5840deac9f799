# What enable_language(HIP) loads.
cmake_policy(VERSION 3.18...3.25)
include("${CMAKE_CURRENT_LIST_DIR}/../gpushim/common.cmake")
_gpushim_check_hip(_gpushim_has_hip)
if(NOT _gpushim_has_hip)
  return()
endif()

if(NOT TARGET hip-lang::device)
  _gpushim_import_hip(hip-lang)
  set_target_properties(hip-lang::device PROPERTIES
    INTERFACE_COMPILE_DEFINITIONS "$<$<COMPILE_LANGUAGE:HIP>:__HIP_ROCclr__=1>"
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:HIP>:SHELL:${_gpushim_device_flags}>"
    INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:HIP>:--hip-link>")
endif()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)

# A project that was given only the profile's compiler gets the profile's packages with it.
foreach(_gpushim_package hip HIP hiprtc AMDDeviceLibs amd_comgr hsa-runtime64)
  string(REPLACE HIP hip _gpushim_dir "${_gpushim_package}")
  set(${_gpushim_package}_DIR "${_gpushim_root}/lib/cmake/${_gpushim_dir}"
    CACHE PATH "The directory that holds the CMake package ${_gpushim_package}")
endforeach()

# CMake caches the architectures that it detected, without features such as xnack. While no one
# changes that entry, it is kept equal to the profile's defaults.
function(_gpushim_follow_architectures)
  set(defaults "${_gpushim_architectures}")
  if(NOT defaults)
    set(defaults off)
  endif()
  string(REGEX REPLACE ":[^;]*" "" detected "${defaults}")
  list(REMOVE_DUPLICATES detected)
  if(DEFINED CACHE{_GPUSHIM_HIP_ARCHITECTURES})
    set(detected "$CACHE{_GPUSHIM_HIP_ARCHITECTURES}")
  endif()
  get_property(origin CACHE CMAKE_HIP_ARCHITECTURES PROPERTY HELPSTRING)
  if(origin STREQUAL "HIP architectures" AND "$CACHE{CMAKE_HIP_ARCHITECTURES}" STREQUAL detected)
    set_property(CACHE CMAKE_HIP_ARCHITECTURES PROPERTY VALUE "${defaults}")
    set(_GPUSHIM_HIP_ARCHITECTURES "${defaults}" CACHE INTERNAL "")
  endif()
endfunction()
_gpushim_follow_architectures()
