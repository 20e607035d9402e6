SELECT subject, text FROM utilisation_notes WHERE trace = $trace LIMIT 100
