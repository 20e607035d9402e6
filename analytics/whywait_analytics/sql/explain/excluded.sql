SELECT reason FROM excluded WHERE trace = $trace AND job_id = $job_id ORDER BY reason
