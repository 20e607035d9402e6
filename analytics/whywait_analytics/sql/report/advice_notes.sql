SELECT subject, text FROM advice_notes WHERE trace = $trace ORDER BY subject, text
