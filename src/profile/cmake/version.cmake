# Refusing a version here would send CMake on to the machine's own ROCm, so the package checks it.
include("${CMAKE_CURRENT_LIST_DIR}/../gpushim/facts.cmake")
if(CMAKE_CURRENT_LIST_DIR MATCHES "/hip[^/]*$")
  set(PACKAGE_VERSION "${_gpushim_hip_version}")
endif()
set(PACKAGE_VERSION_COMPATIBLE TRUE)
set(PACKAGE_VERSION_EXACT TRUE)
