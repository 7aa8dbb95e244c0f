# Every file finds the others relative to itself, so an installed tree can be moved.

set(python_dir lib/python3/dist-packages)
if(SKBUILD)
  # A wheel's data directory becomes the environment's prefix, so `gpushim` is the real executable there.
  set(to "${SKBUILD_DATA_DIR}/")
  set(python_dir .)
endif()
set(bin "${to}${CMAKE_INSTALL_BINDIR}")
set(lib "${to}${CMAKE_INSTALL_LIBDIR}")
set(data "${to}${CMAKE_INSTALL_DATADIR}")

install(TARGETS front DESTINATION ${bin})
install(FILES "${GPUSHIM_BUILD_BIN}/gpu_lock" DESTINATION ${bin})
install(PROGRAMS ../python/gpu_lock.py DESTINATION ${bin})
install(TARGETS library EXPORT gpushim DESTINATION ${lib})
install(TARGETS linked_memory DESTINATION ${lib})
install(TARGETS dynamic_exec commands DESTINATION ${lib}/gpushim)
install(TARGETS sim_cuda sim_nvml LIBRARY DESTINATION ${lib}/gpushim/sim NAMELINK_SKIP)
install(FILES containers/container.env DESTINATION ${lib}/gpushim)
install(FILES ../python/gpu_lock.py DESTINATION ${python_dir})
install(FILES ../python/gpushim/__init__.py ../python/gpushim/py.typed DESTINATION ${python_dir}/gpushim)
install(FILES config/cluster.conf config/lab.conf DESTINATION ${data}/gpushim/config)
install(FILES ../matlab/obtain_gpu_lock_id.m DESTINATION ${data}/gpushim/matlab)
install(DIRECTORY ../include/gpushim DESTINATION "${to}${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES gpushim.1 DESTINATION "${to}${CMAKE_INSTALL_MANDIR}/man1")
install(FILES completions/gpushim.bash DESTINATION ${data}/bash-completion/completions RENAME gpushim)
install(FILES completions/gpushim.zsh DESTINATION ${data}/zsh/site-functions RENAME _gpushim)
install(FILES ../LICENSE THIRD-PARTY.md DESTINATION "${to}${CMAKE_INSTALL_DOCDIR}")
if(GPUSHIM_EXTRA_LICENSES)
  install(DIRECTORY "${GPUSHIM_EXTRA_LICENSES}" DESTINATION "${to}${CMAKE_INSTALL_DOCDIR}")
endif()
if(SKBUILD)
  return()
endif()

if(TARGET spank)
  install(TARGETS spank asan_defaults DESTINATION ${lib}/gpushim)
endif()
install(FILES ../README.md ../CHANGELOG.md ../CONTRIBUTING.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gpushimConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT gpushim NAMESPACE gpushim:: FILE gpushimConfig.cmake DESTINATION ${lib}/cmake/gpushim)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpushimConfigVersion.cmake DESTINATION ${lib}/cmake/gpushim)

file(RELATIVE_PATH pkgconfig_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(gpushim.pc.in gpushim.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpushim.pc DESTINATION ${lib}/pkgconfig)

configure_file(modulefile.lua.in ${PROJECT_VERSION}.lua @ONLY)
configure_file(modulefile.tcl.in ${PROJECT_VERSION} @ONLY)
# Lmod prefers the first, and Environment Modules reads only the second.
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${PROJECT_VERSION}.lua ${CMAKE_CURRENT_BINARY_DIR}/${PROJECT_VERSION}
        DESTINATION share/modulefiles/gpushim)

include(packages.cmake)
