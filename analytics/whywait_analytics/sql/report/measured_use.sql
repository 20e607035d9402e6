FROM utilisation WHERE trace = $trace
