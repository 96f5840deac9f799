# What the packages of a gpushim profile share.
cmake_policy(VERSION 3.18...3.25)
include("${CMAKE_CURRENT_LIST_DIR}/facts.cmake")

# Not REALPATH: the profile's link outlasts the generation that it leads to.
get_filename_component(_gpushim_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${_gpushim_root}/gpushim.lock")

set(_gpushim_device_flags "")
if(_gpushim_inlines_all)
  set(_gpushim_device_flags "-mllvm -amdgpu-early-inline-all=true -mllvm -amdgpu-function-calls=false")
endif()

# Marks the package that is being looked for as not found.
macro(_gpushim_lacks what role)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE
    "This gpushim profile has no ${what}.\nhint: `gpushim why ${role}` shows what was found")
endmacro()

# Sets `result` to whether the profile has HIP, of the version that find_package was given.
macro(_gpushim_check_hip result)
  set(${result} FALSE)
  set(_gpushim_wanted "${${CMAKE_FIND_PACKAGE_NAME}_FIND_VERSION}")
  string(FIND "${_gpushim_hip_version}." "${_gpushim_wanted}." _gpushim_match)
  if(NOT _gpushim_hip_version)
    _gpushim_lacks("HIP headers" hip)
  elseif(_gpushim_hip_version VERSION_LESS "${_gpushim_wanted}"
      OR (${CMAKE_FIND_PACKAGE_NAME}_FIND_VERSION_EXACT AND NOT _gpushim_match EQUAL 0)
      OR (${CMAKE_FIND_PACKAGE_NAME}_FIND_VERSION_RANGE_MAX
        AND _gpushim_hip_version VERSION_GREATER_EQUAL "${${CMAKE_FIND_PACKAGE_NAME}_FIND_VERSION_MAX}"))
    _gpushim_lacks("HIP ${${CMAKE_FIND_PACKAGE_NAME}_FIND_VERSION_COMPLETE}, but ${_gpushim_hip_version}" hip)
  else()
    set(${result} TRUE)
  endif()
endmacro()

# Sets `result` to the real path of a library of the profile, or of one that is installed beside its
# HIP runtime. A program's run path then names the package, and the program outlives the profile.
function(_gpushim_find_library result name)
  set(found "${_gpushim_root}/lib/lib${name}.so")
  if(NOT EXISTS "${found}")
    get_filename_component(runtime "${_gpushim_root}/lib/libamdhip64.so" REALPATH)
    get_filename_component(beside "${runtime}" DIRECTORY)
    set(found "${beside}/lib${name}.so")
  endif()
  get_filename_component(found "${found}" REALPATH)
  if(NOT EXISTS "${found}")
    set(found "")
  endif()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

# Without a library, the target has only the headers.
function(_gpushim_import target library)
  if(TARGET ${target})
    return()
  elseif(library)
    add_library(${target} SHARED IMPORTED)
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION "${library}")
  else()
    add_library(${target} INTERFACE IMPORTED)
  endif()
  set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_gpushim_root}/include")
endfunction()

# NAMESPACE::amdhip64, ::host and ::device, each of which brings in the one before.
function(_gpushim_import_hip namespace)
  _gpushim_find_library(runtime amdhip64)
  _gpushim_import(${namespace}::amdhip64 "${runtime}")
  _gpushim_import(${namespace}::host "")
  _gpushim_import(${namespace}::device "")
  set(libraries ${namespace}::amdhip64)
  if(EXISTS "${_gpushim_root}/lib/libclang_rt.builtins.a")
    list(APPEND libraries "${_gpushim_root}/lib/libclang_rt.builtins.a")
  endif()
  set_target_properties(${namespace}::host PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  set_target_properties(${namespace}::device PROPERTIES INTERFACE_LINK_LIBRARIES ${namespace}::host)
endfunction()
