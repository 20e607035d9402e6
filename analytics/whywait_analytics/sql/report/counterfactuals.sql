SELECT policy, lifted, compared_jobs, mean_wait_s, credit_s
FROM counterfactuals
WHERE trace = $trace AND policy = $policy
ORDER BY list_position(['nothing', 'locality', 'quotas', 'pools', 'quotas_and_pools', 'all'], lifted)
