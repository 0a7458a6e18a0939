# The drop-in is a thin shell over the shared library, so a process that uses both has one pool.
add_library(cliffless_blas_objects OBJECT
  arguments.cpp choice.cpp errors.cpp exports.cpp host.cpp lu.cpp products.cpp rank_k.cpp
  shared_pool.cpp)
target_link_libraries(cliffless_blas_objects PRIVATE cliffless_options)
add_library(cliffless_blas SHARED $<TARGET_OBJECTS:cliffless_blas_objects> ../src/platform/deference.cpp)
add_library(cliffless::blas ALIAS cliffless_blas)
target_link_libraries(cliffless_blas PRIVATE $<BUILD_INTERFACE:cliffless_options> cliffless_shared
                                             ${CMAKE_DL_LIBS})
# It stays loaded, since OpenBLAS may hold a callback into it.
target_link_options(cliffless_blas PRIVATE LINKER:-z,nodelete ${CLIFFLESS_EXPORTS})
set_target_properties(cliffless_blas PROPERTIES
  EXPORT_NAME blas ${CLIFFLESS_VERSIONED} INSTALL_RPATH "$ORIGIN")
install(TARGETS cliffless_blas EXPORT cliffless)
