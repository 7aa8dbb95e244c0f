# The Debian package, and for `cpack -G RPM`, the RPM.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The gpushim maintainers <maintainers@gpushim.invalid>" CACHE STRING "Whoever builds a package names themselves here")
set(CPACK_PACKAGE_DESCRIPTION "A preloaded library that shows a process only the GPUs that its rank or its
lease gives it, and commands that queue jobs for free GPUs.")
set(CPACK_STRIP_FILES ON)
file(READ forget_preload.sh forget_preload)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
string(TIMESTAMP today "%a, %d %b %Y %H:%M:%S +0000" UTC)
foreach(file changelog prerm shlibs triggers)
  configure_file(debian/${file} debian/${file} @ONLY)
endforeach()
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA prerm shlibs triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_BINARY_DIR}/debian/)
set(CPACK_GPUSHIM_CHANGELOG ${CMAKE_CURRENT_BINARY_DIR}/debian/changelog)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/arrange.cmake)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE MIT)
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
foreach(file lib64.cmake post preun)
  configure_file(rpm/${file} rpm/${file} @ONLY)
endforeach()
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_BINARY_DIR}/rpm/lib64.cmake)
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_BINARY_DIR}/rpm/post)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_BINARY_DIR}/rpm/preun)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/rpm/postun)
# The package must not offer the simulator's libcuda.so.1 to packages that need NVIDIA's. Python stays optional.
set(CPACK_RPM_SPEC_MORE_DEFINE "%global __provides_exclude_from /gpushim/
%global __requires_exclude_from [.]py$
%global _build_id_links none")
# These directories belong to other packages.
set(shared_directories ${CMAKE_INSTALL_MANDIR} ${CMAKE_INSTALL_MANDIR}/man1 lib64/cmake lib64/pkgconfig lib/python3
  ${python_dir} share/modulefiles ${data}/bash-completion ${data}/bash-completion/completions ${data}/zsh
  ${data}/zsh/site-functions)
list(TRANSFORM shared_directories PREPEND /usr/ OUTPUT_VARIABLE CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION)

include(CPack)
