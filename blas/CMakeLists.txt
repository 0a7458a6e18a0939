# The drop-in is a thin shell over the shared library, so a process that uses both has one pool.
add_library(cliffless_blas_objects OBJECT exports.cpp products.cpp errors.cpp host.cpp)
target_link_libraries(cliffless_blas_objects PRIVATE cliffless_options)
add_library(cliffless_blas SHARED $<TARGET_OBJECTS:cliffless_blas_objects> ../src/platform/amx.cpp)
add_library(cliffless::blas ALIAS cliffless_blas)
target_link_libraries(cliffless_blas PRIVATE $<BUILD_INTERFACE:cliffless_options> cliffless_shared
                                             ${CMAKE_DL_LIBS})
target_link_options(cliffless_blas PRIVATE ${CLIFFLESS_EXPORTS})
set_target_properties(cliffless_blas PROPERTIES
  EXPORT_NAME blas VERSION ${PROJECT_VERSION} SOVERSION 0 INSTALL_RPATH "$ORIGIN")
install(TARGETS cliffless_blas EXPORT cliffless)
