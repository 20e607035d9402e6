SELECT text FROM sweep_answers WHERE trace = $trace AND sweep = $sweep ORDER BY question, gpus, policy
