<?php

declare(strict_types=1);

// Scripts that the tests start need PHP's allocator back, since memory_limit depends on it.
putenv('USE_ZEND_ALLOC');

require __DIR__ . '/../strict-errors.php';
