dnl PIE runs phpize, configure and make here. There is no C to compile: Makefile.frag calls cargo.

AC_MSG_NOTICE([checking for Rust, libclang and PHP's headers])
PHP_CONFIG=$PHP_CONFIG "$abs_srcdir/../check-prerequisites" ||
  AC_MSG_ERROR([install what is named above, then try again])

PHP_MODULES=modules/vorpal_bunny.so
PHP_ADD_BUILD_DIR([modules])
PHP_SUBST([PHP_CONFIG])
PHP_ADD_MAKEFILE_FRAGMENT([$abs_srcdir/Makefile.frag], [$abs_srcdir], [.])
