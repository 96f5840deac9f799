# find_package(amd_comgr): the one that goes with the profile's HIP runtime.
include("${CMAKE_CURRENT_LIST_DIR}/../gpushim/common.cmake")
_gpushim_find_library(_gpushim_library amd_comgr)
if(_gpushim_library)
  _gpushim_import(amd_comgr "${_gpushim_library}")
else()
  _gpushim_lacks(libamd_comgr.so hip-runtime)
endif()
