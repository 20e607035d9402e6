SELECT job_id, tenant, "user", gpus, qos, pool FROM jobs WHERE trace = $trace AND job_id = $blocker
