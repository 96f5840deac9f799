# find_package(hsa-runtime64): the one that goes with the profile's HIP runtime.
include("${CMAKE_CURRENT_LIST_DIR}/../gpushim/common.cmake")
_gpushim_find_library(_gpushim_library hsa-runtime64)
if(_gpushim_library)
  _gpushim_import(hsa-runtime64::hsa-runtime64 "${_gpushim_library}")
else()
  _gpushim_lacks(libhsa-runtime64.so hip-runtime)
endif()
