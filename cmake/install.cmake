include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cliffless)
install(TARGETS cliffless_shared EXPORT cliffless)
install(TARGETS cliffless_trials DESTINATION ${CMAKE_INSTALL_LIBEXECDIR})
install(DIRECTORY include/cliffless TYPE INCLUDE)
install(EXPORT cliffless FILE cliffless-config.cmake NAMESPACE cliffless:: DESTINATION ${package_dir})
write_basic_package_version_file(cliffless-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/cliffless-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/cliffless.pc.in cliffless.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cliffless.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
