/* The headers from which build.rs takes the declarations that ext-php-rs does not bind. */

#include "php.h"
#include "zend_attributes.h"
#include "zend_exceptions.h"
#include "zend_generators.h"
#include "ext/date/php_date.h"
#include "ext/spl/spl_exceptions.h"

#if PHP_VERSION_ID < 80200 || PHP_VERSION_ID >= 80700
#error "VorpalBunny builds for PHP 8.2 to 8.6. It has not been checked against the engine of PHP 8.7 or later."
#endif
